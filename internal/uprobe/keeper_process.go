package uprobe

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
)

const (
	// keeperName does not contain "probe", so that a signal sent by that name misses it.
	keeperName = "bpf-link-keeper"
	// keeperControl is the descriptor of the keeper's socket.
	keeperControl = 3
)

// The keeper is this same executable under another name. Taking over here, and not
// in main, serves every program that links the package, tests included.
func init() {
	if len(os.Args) == 1 && os.Args[0] == keeperName {
		runKeeper()
		os.Exit(0)
	}
}

// runKeeper serves leases until probe ends or stops running, and removes them all.
func runKeeper() {
	// A service manager may send these to all of probe's processes. The keeper must outlast
	// probe's orderly shutdown.
	signal.Ignore(unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	_ = os.WriteFile("/proc/self/comm", []byte(keeperName), 0)
	message := make([]byte, 32*maxSites)
	_, timer := receive(message)
	if len(timer) != 1 {
		return
	}
	leaveFreezers()
	go func() {
		awaitTimeout(timer[0])
		_, _ = unix.Write(keeperControl, strconv.AppendInt(nil, bpf.Now(), 10))
		_ = unix.Shutdown(keeperControl, unix.SHUT_RD) // which ends the loop below
	}()
	ending := make(chan struct{})
	var leases sync.WaitGroup
	for {
		n, fds := receive(message)
		if n == 0 {
			break
		}
		var req leaseRequest
		if json.Unmarshal(message[:n], &req) != nil || len(fds) == 0 {
			closeAll(fds)
			continue
		}
		leases.Go(func() { holdLease(req, fds, ending) })
	}
	close(ending)
	leases.Wait()
}

// receive reads a message from probe. Its length is 0 once no more will come.
func receive(message []byte) (n int, fds []int) {
	rights, length := make([]byte, unix.CmsgSpace(4*4)), 0
	if retryOnEINTR(func() (err error) {
		n, length, _, _, err = unix.Recvmsg(keeperControl, message, rights, 0)
		return err
	}) != nil {
		return 0, nil
	}
	if parts, _ := unix.ParseSocketControlMessage(rights[:length]); len(parts) > 0 {
		fds, _ = unix.ParseUnixRights(&parts[0])
	}
	return n, fds
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

// leaveFreezers moves the keeper to the root of each hierarchy that can freeze it
// together with probe. Inside a container that changes nothing, or is refused.
func leaveFreezers() {
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/freezer"} {
		if members, err := os.OpenFile(root+"/cgroup.procs", os.O_WRONLY, 0); err == nil {
			_, _ = members.WriteString("0")
			members.Close()
		}
	}
}

// awaitTimeout returns once probe has let the timer run out.
func awaitTimeout(timer int) {
	for {
		_, err := read(timer, make([]byte, 8))
		time.Sleep(keeperGrace)
		var left unix.ItimerSpec
		if err != nil || unix.TimerfdGettime(timer, &left) != nil || left.Value.Nano() == 0 {
			return
		}
	}
}

// holdLease places probes, and keeps them until probe gives them up or ending is closed.
func holdLease(req leaseRequest, fds []int, ending <-chan struct{}) {
	_ = unix.SetNonblock(fds[0], true) // so that a lease takes no thread
	socket := os.NewFile(uintptr(fds[0]), "lease")
	defer socket.Close()
	var offSwitch *ebpf.Map
	if len(fds) > 3 {
		offSwitch, _ = ebpf.NewMapFromFD(fds[3]) // the probes can be removed without it
		defer offSwitch.Close()
	}
	attached, err := attachRequested(req, fds[1:min(len(fds), 3)])
	defer attached.close()
	var reply leaseReply
	if err != nil {
		reply.Text = fmt.Sprintf("%.500s", err)
		reply.Errno, _ = errors.AsType[unix.Errno](err)
	}
	_ = json.NewEncoder(socket).Encode(reply)

	released := make(chan struct{})
	go func() {
		defer close(released)
		_, _ = socket.Read(make([]byte, 1))
	}()
	select {
	case <-released:
	case <-ending:
		// Probes are removed one by one. Meanwhile the rest would see entries without
		// exits, so the program is switched off first.
		if offSwitch != nil {
			_ = offSwitch.Put(uint32(0), make([]byte, offSwitch.ValueSize()))
		}
	}
}

// attachRequested closes the descriptors of the file and the program.
func attachRequested(req leaseRequest, fds []int) (links, error) {
	if len(fds) < 2 { // the kernel drops those that find no room
		closeAll(fds)
		return nil, bpf.Explain("attaching uprobes", unix.EMFILE)
	}
	file := os.NewFile(uintptr(fds[0]), "executable")
	defer file.Close()
	prog, err := ebpf.NewProgramFromFD(fds[1])
	if err != nil {
		return nil, bpf.Explain("attaching uprobes", err)
	}
	defer prog.Close()
	return linker{multi: req.Multi}.attach(file, req.PID, prog, req.Offsets)
}
