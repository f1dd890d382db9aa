package travelers

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"example.com/faults/fault"
)

// Vault stores travel documents on a volume that other processes use too.
type Vault struct{ volume *os.File }

// NewVault returns a Vault on a volume.
func NewVault(volume *os.File) *Vault { return &Vault{volume} }

// Put stores a document.
func (v *Vault) Put(document []byte) error {
	scanForViruses()
	if err := v.persist(document); err != nil {
		return fmt.Errorf("storing a document: %w", err)
	}
	return nil
}

func scanForViruses() { time.Sleep(45 * time.Millisecond) }

func (v *Vault) persist(document []byte) error {
	// A lock belongs to an open file, so each request opens the volume anew.
	file, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", v.volume.Fd()), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := claim(file); err != nil {
		return err
	}
	return writeToSlowDisk(file, document)
}

func claim(file *os.File) error {
	if !fault.On(fault.Syscall) {
		return nil
	}
	for {
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_SH); err != syscall.EINTR {
			return err
		}
	}
}

func writeToSlowDisk(file *os.File, document []byte) error {
	_, err := file.WriteAt(document, 0)
	return err
}
