//go:build guest

package bpf

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// A lockdown lasts until the next boot, so only an emulated machine runs this,
// and as its last test.
func TestLockdownIsNamed(t *testing.T) {
	t.Parallel() // which waits for the others
	if os.Getenv("PROBE_TEST_GUEST") == "" {
		t.Fatal("this is not a guest")
	}
	if err := os.WriteFile("/sys/kernel/security/lockdown", []byte("confidentiality"), 0); err != nil {
		t.Fatal(err)
	}
	for _, where := range []string{"on a host", "in a container"} {
		spec, err := LoadSampler()
		if err != nil {
			t.Fatal(err)
		}
		if err := Load(spec, Target{}, &SamplerObjects{}); err == nil || !strings.Contains(err.Error(), "lockdown=integrity") {
			t.Errorf("%s: %v", where, err)
		}
		_ = unix.Unmount("/sys/kernel/security", 0)
	}
}
