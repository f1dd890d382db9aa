package target

import (
	"cmp"
	"debug/buildinfo"
	"os"
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/process"
)

// List returns the processes that the caller could measure: Go programs first, and of
// each kind the newest first, since those are more often meant.
func (f *Finder) List(permit access.Permit) (all []api.Process) {
	versions := map[string]string{}
	for _, pid := range slices.Backward(process.All()) {
		p, err := process.Open(pid)
		if err != nil {
			continue
		}
		if pid != os.Getpid() && !p.Interpreted() && f.reaches(permit.For(access.Probe), p) {
			if _, known := versions[p.Path]; !known {
				versions[p.Path] = goVersion(p)
			}
			all = append(all, api.Process{PID: pid, Name: p.Name(), Executable: p.Path, GoVersion: versions[p.Path]})
		}
		p.Close()
	}
	slices.SortStableFunc(all, func(a, b api.Process) int { return cmp.Compare(min(len(b.GoVersion), 1), min(len(a.GoVersion), 1)) })
	return all
}

// goVersion reads only a few pages, where opening the image would read its symbols.
func goVersion(p *process.Process) string {
	file, err := p.Executable()
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := buildinfo.Read(file)
	if err != nil {
		return ""
	}
	return info.GoVersion
}
