package export

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/probe/probe/internal/fixture"
)

type params map[string]any

// browser drives headless Chromium through the DevTools protocol, so that
// clicks and keys take the same way as a person's.
type browser struct {
	t       *testing.T
	to      *os.File
	from    *bufio.Reader
	session string
	lastID  int
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	cmd := exec.Command(fixture.Tool(t, "chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--remote-debugging-pipe", "--user-data-dir="+fixture.PublicDir(t))
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	// Chromium reads commands from descriptor 3 and answers on 4.
	commands, to := pipe(t)
	from, answers := pipe(t)
	cmd.ExtraFiles = []*os.File{commands, answers}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	answers.Close()
	if err := from.SetReadDeadline(time.Now().Add(3 * time.Minute)); err != nil {
		t.Fatal(err)
	}

	b := &browser{t: t, to: to, from: bufio.NewReader(from)}
	target := b.call("Target.createTarget", params{"url": "about:blank"})["targetId"]
	b.session = b.call("Target.attachToTarget", params{"targetId": target, "flatten": true})["sessionId"].(string)
	b.call("Page.enable", nil)
	b.call("Runtime.enable", nil)
	return b
}

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

type devtoolsMessage struct {
	ID      int    `json:"id"`
	Session string `json:"sessionId,omitempty"`
	Method  string `json:"method"`
	Params  params `json:"params,omitempty"`
	Result  params `json:"result,omitempty"`
	Error   params `json:"error,omitempty"`
}

func (b *browser) receive() devtoolsMessage {
	b.t.Helper()
	data, err := b.from.ReadBytes(0)
	if err != nil {
		b.t.Fatalf("reading from Chromium: %v", err)
	}
	var m devtoolsMessage
	if err := json.Unmarshal(data[:len(data)-1], &m); err != nil {
		b.t.Fatal(err)
	}
	if m.Error != nil || m.Result["exceptionDetails"] != nil || m.Method == "Runtime.exceptionThrown" {
		b.t.Fatalf("Chromium reports %s", data)
	}
	return m
}

func (b *browser) call(method string, p params) params {
	b.t.Helper()
	b.lastID++
	data, err := json.Marshal(devtoolsMessage{ID: b.lastID, Session: b.session, Method: method, Params: p})
	if err != nil {
		b.t.Fatal(err)
	}
	if _, err := b.to.Write(append(data, 0)); err != nil {
		b.t.Fatal(err)
	}
	for {
		if m := b.receive(); m.ID == b.lastID {
			return m.Result
		}
	}
}

// open loads an SVG in a window of the given width.
func (b *browser) open(svg []byte, width int) {
	b.t.Helper()
	path := filepath.Join(b.t.TempDir(), "flame.svg")
	if err := os.WriteFile(path, svg, 0o600); err != nil {
		b.t.Fatal(err)
	}
	b.resize(width)
	b.call("Page.navigate", params{"url": "file://" + path})
	for b.eval("document.URL.endsWith('.svg') && document.readyState") != "complete" {
		time.Sleep(10 * time.Millisecond)
	}
}

func (b *browser) resize(width int) {
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false})
}

func (b *browser) eval(expression string) any {
	b.t.Helper()
	reply := b.call("Runtime.evaluate", params{"expression": expression, "returnByValue": true, "awaitPromise": true})
	return reply["result"].(map[string]any)["value"]
}

func (b *browser) expect(expression string, want any) {
	b.t.Helper()
	if got := b.eval(expression); fmt.Sprint(got) != fmt.Sprint(want) {
		b.t.Errorf("%s = %v, want %v", expression, got, want)
	}
}

// mouse sends events to the middle of the element that an expression gives.
func (b *browser) mouse(element string, events ...string) {
	b.t.Helper()
	at := b.eval("(r => [r.x + r.width/2, r.y + r.height/2])(" + element + ".getBoundingClientRect())").([]any)
	for _, event := range events {
		b.call("Input.dispatchMouseEvent", params{"type": event, "x": at[0], "y": at[1], "button": "left", "clickCount": 1})
	}
}

func (b *browser) click(element string) {
	b.t.Helper()
	b.mouse(element, "mouseMoved", "mousePressed", "mouseReleased")
}

// press presses named keys, such as "Enter", or types single characters.
func (b *browser) press(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		down := params{"type": "keyDown", "key": key}
		if len(key) == 1 {
			down["text"] = key
		}
		b.call("Input.dispatchKeyEvent", down)
		b.call("Input.dispatchKeyEvent", params{"type": "keyUp", "key": key})
	}
}
