package source

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/probe/probe/internal/static"
)

// The target chose its build settings, so only these plain shapes are passed on.
var (
	plainWord  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.]{0,99}$`)
	importPath = regexp.MustCompile(`^\w[\w.~+-]*(/[\w.~+-]+)*$`)
)

// fileSelectingSettings are the variables that decide which files make up a package.
// None of them names a program or a file.
var fileSelectingSettings = []string{"GOOS", "GOARCH", "GOAMD64", "GOARM64", "CGO_ENABLED"}

// buildTags returns the tags that a build had, separated by commas.
func buildTags(settings map[string]string) string {
	tags := strings.Split(settings["-tags"], ",")
	for _, sanitizer := range []string{"race", "msan", "asan"} {
		if settings["-"+sanitizer] == "true" {
			tags = append(tags, sanitizer)
		}
	}
	// As tags, experiments work even with a go command that does not know them.
	for experiment := range strings.SplitSeq(settings["GOEXPERIMENT"], ",") {
		if experiment != "" {
			tags = append(tags, "goexperiment."+experiment)
		}
	}
	return strings.Join(slices.DeleteFunc(tags, func(tag string) bool { return !plainWord.MatchString(tag) }), ",")
}

// namesOnePackage reports whether the go command takes path for a package, and
// not for a flag, a file, a pattern or a query.
func namesOnePackage(path string) bool {
	reserved := []string{static.NamedFiles, "all", "cmd", "main", "std", "tool", "work"}
	return len(path) < 1000 && importPath.MatchString(path) && !strings.Contains(path, "..") &&
		!strings.HasSuffix(path, ".go") && !slices.Contains(reserved, path)
}

// childEnv returns the whole environment of the child, and so of its go command.
func childEnv(settings map[string]string, at location, opts Options) []string {
	home := opts.Home
	var env []string
	if opts.User == nil {
		home = cmp.Or(home, os.Getenv("HOME"))
		for _, name := range []string{"GOPATH", "GOMODCACHE", "GOENV", "XDG_CONFIG_HOME"} {
			env = append(env, name+"="+os.Getenv(name))
		}
	}
	home = cmp.Or(home, "/nonexistent")
	for _, name := range fileSelectingSettings {
		if plainWord.MatchString(settings[name]) {
			env = append(env, name+"="+settings[name])
		}
	}
	return append(env,
		"HOME="+home, "PATH="+searchPath(home), "GOWORK="+cmp.Or(at.workspace, "off"), "GOMAXPROCS=2",
		"GO111MODULE=on", "GOTOOLCHAIN=local",
		// GOPROXY alone would still let the modules in GOPRIVATE be fetched.
		"GOPROXY=off", "GONOPROXY=none", "GOSUMDB=off", "GOVCS=*:off",
		// An empty value would give way to the user's "go env -w", which may hold -mod=mod.
		"GOFLAGS=-buildvcs=false",
		// Nothing is compiled, and the user may have no directory to write to.
		"GOCACHE=off",
	)
}

// searchPath returns PATH and then the usual places of the go command, which
// sudo leaves out. The GOROOT that a binary records is the target's choice, and
// is not among them.
func searchPath(home string) string {
	dirs := append(filepath.SplitList(os.Getenv("PATH")), "/usr/local/go/bin", "/usr/local/bin", "/usr/bin", "/usr/lib/go/bin", "/snap/bin")
	for _, pattern := range []string{
		home + "/go/bin", home + "/.local/go/bin", home + "/sdk/go*/bin", home + "/.local/share/mise/installs/go/*/bin",
		home + "/.asdf/installs/golang/*/go/bin", home + "/.nix-profile/bin", "/home/linuxbrew/.linuxbrew/bin", "/usr/lib/go-*/bin",
	} {
		matches, _ := filepath.Glob(pattern)
		slices.Reverse(matches) // the newest release first
		dirs = append(dirs, matches...)
	}
	return strings.Join(slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) }), ":")
}

// GoCommand returns the go command that source analysis runs for a user.
func GoCommand(home string) (string, error) {
	for _, dir := range filepath.SplitList(searchPath(home)) {
		if path, err := exec.LookPath(filepath.Join(dir, "go")); err == nil {
			return path, nil
		}
	}
	return "", errors.New("the go command is not on PATH, nor in the usual places; static edges come from machine code alone")
}
