package access

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAuditRotatesWithoutLosingOrSplittingALine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "audit.log")
	audit, err := OpenAudit(path, User{})
	if err != nil {
		t.Fatal(err)
	}
	audit.maxBytes = 1000
	const lines = 200
	for pid := 1; pid <= lines; pid++ {
		if err := audit.Write(Caller{Name: "user:ada"}, Record{Operation: "AttachProcess", PID: pid}); err != nil {
			t.Fatal(err)
		}
	}
	if files, _ := filepath.Glob(path + "*"); len(files) != oldAuditFiles+1 {
		t.Fatalf("the files are %q", files)
	}
	last := 0
	for n := oldAuditFiles; n >= 0; n-- {
		name := strings.TrimSuffix(fmt.Sprint(path, ".", n), ".0")
		text, _ := os.ReadFile(name)
		if info, err := os.Stat(name); err != nil || info.Mode() != 0o600 || info.Size() > audit.maxBytes {
			t.Errorf("%s: %v, %v", name, info, err)
		}
		for line := range strings.Lines(string(text)) {
			var r Record
			if err := json.Unmarshal([]byte(line), &r); err != nil || last != 0 && r.PID != last+1 || r.Identity != "user:ada" {
				t.Fatalf("after %d comes %s (%v)", last, line, err)
			}
			last = r.PID
		}
	}
	if last != lines {
		t.Errorf("the last line is %d", last)
	}
}

func TestAuditLinesAreBoundedWhateverACallerSends(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.log")
	if err := os.WriteFile(path, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	audit, err := OpenAudit(path, User{})
	if err != nil {
		t.Fatal(err)
	}
	huge := strings.Repeat("\x1b\xff\n<", 1<<16)
	if err := audit.Write(Caller{Name: huge}, Record{Operation: huge, Request: map[string]string{"query": huge}, Error: huge, Service: huge}); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path)
	if len(text) > 16<<10 || !json.Valid(text) || strings.Count(string(text), "\n") != 1 || !strings.Contains(string(text), "query") {
		t.Errorf("%d bytes: %.200q", len(text), text)
	}
	if info, _ := os.Stat(path); info.Mode() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestAuditFollowsNoSymlinkAndReturnsALostLine(t *testing.T) {
	dir := t.TempDir()
	path, other := filepath.Join(dir, "audit.log"), filepath.Join(dir, "other")
	audit, err := OpenAudit(path, User{})
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(path, other); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(other, path); err != nil {
		t.Fatal(err)
	}
	if err := audit.Write(Caller{Name: "user:ada"}, Record{}); err == nil || !strings.Contains(err.Error(), `"identity":"user:ada"`) {
		t.Errorf("error = %v", err)
	}
	if text, _ := os.ReadFile(other); len(text) > 0 {
		t.Errorf("the link's target has %s", text)
	}
}
