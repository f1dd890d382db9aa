package static

import (
	"path/filepath"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

func TestSourceAddsToTheBinarysEdges(t *testing.T) {
	unoptimised := fixture.Mode{Name: "tagged", Flags: []string{"-tags=extra"}}
	for _, mode := range []fixture.Mode{fixture.Default, fixture.Default.On("1.19"), unoptimised} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			x := analyze(t, fixture.Build(t, "calls", mode), Options{})
			if want := filepath.Dir(fixture.Dir("calls")); x.Build.SourceDir != want || len(x.Warnings) > 0 {
				t.Errorf("analysed %q with warnings %q, want %q", x.Build.SourceDir, x.Warnings, want)
			}
			wantAnnotatedEdges(t, x, true)
		})
	}
}
