package static

import (
	"context"
	"syscall"

	"github.com/probe/probe/internal/dwarf"
)

// Options say which source is analysed, and by whom.
type Options struct {
	// SourceDir is a directory of the program's module or workspace. If it is
	// empty, source is looked for at the paths that the binary records.
	SourceDir string
	// NoSource leaves source out, even if it is given or could be found.
	NoSource bool
	// User runs the analysis of source. Nil is this process's user.
	User *syscall.Credential
	// Home is that user's home directory, where the go command finds its settings
	// and modules. If User is nil, it defaults to $HOME.
	Home string
}

// Analyze indexes a binary from its machine code and, if that is at hand, its source.
func Analyze(ctx context.Context, bin *dwarf.Binary, opts Options) (*Index, error) {
	x, err := FromMachineCode(bin)
	if err != nil {
		return nil, err
	}
	if err := x.AddSource(ctx, bin, opts); err != nil {
		return nil, err
	}
	return x, nil
}
