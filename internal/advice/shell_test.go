package advice

import (
	"os/exec"
	"testing"
)

func TestAdvisedCommandsPassANameThroughTheShellWhole(t *testing.T) {
	for _, name := range []string{"main.f", "main.(*T).M", "a/b.F[...]", "f<int, char>", `it's "$HOME" \ *`, ""} {
		got, err := exec.Command("sh", "-c", "printf '<%s>' "+Quote(name)).Output()
		if err != nil || string(got) != "<"+name+">" {
			t.Errorf("%q reached the command as %q (%v)", name, got, err)
		}
	}
}
