package source

import (
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/probe/probe/internal/static"
)

// maxTestedPackages bounds the packages whose tests are read.
const maxTestedPackages = 2000

// A testLister finds the functions of the binary that tests lead to.
type testLister struct {
	*checker
	references *referenceGraph
	tests      []sourceTest
	starts     [][]string // for each of tests, what `go test` runs for it
}

// listTests is the second stage. It reuses the first one's checker, which has
// already checked the dependencies.
func listTests(k *checker, req request, graph []*listedPackage, linked map[string]bool) (r reply) {
	tested, err := testedPackages(req, graph)
	if len(tested) > maxTestedPackages {
		tested, r.Shortfall = tested[:maxTestedPackages], fmt.Sprintf("only the tests of %d packages were read", maxTestedPackages)
	}
	var needed []*listedPackage
	if len(tested) > 0 {
		needed, err = listWithTestImports(req, tested)
	}
	// The main module need not require what the tests of a replaced one import.
	replaced := func(p *listedPackage) bool { return !p.Module.Main }
	if err != nil && slices.ContainsFunc(tested, replaced) {
		r.Shortfall = "the tests of replaced modules were not read: " + err.Error()
		tested = slices.DeleteFunc(tested, replaced)
		needed, err = listWithTestImports(req, tested)
	}
	if err != nil {
		return reply{Shortfall: "its tests were not read: " + err.Error()}
	}
	for _, pkg := range slices.Concat(tested, needed) {
		if pkg.ImportPath == graph[len(graph)-1].ImportPath {
			pkg.symbolPath, pkg.own = "main", true
		}
	}

	t := &testLister{checker: k, references: newReferenceGraph(k.fset, linked)}
	for _, pkg := range withCode(needed) {
		if pkg.own {
			c := t.checkUnlinked(pkg, pkg.sources())
			t.references.addImplementers(c.types)
			t.references.addFiles(c)
		} else if k.checked[pkg.ImportPath] == nil {
			k.check(k.parse(pkg, pkg.sources(), 0), false)
		}
	}
	for _, pkg := range tested {
		t.addPackage(pkg)
	}
	for i := range t.tests {
		t.tests[i].Calls = t.references.linkedFrom(t.starts[i], t.tests[i].Package)
	}
	r.Tests = t.tests
	return r
}

// listWithTestImports returns some packages with all that they and their tests import.
func listWithTestImports(req request, tested []*listedPackage) ([]*listedPackage, error) {
	var paths []string
	for _, pkg := range tested {
		paths = append(append(append(paths, pkg.ImportPath), pkg.TestImports...), pkg.XTestImports...)
	}
	slices.Sort(paths)
	return goList(req, true, slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return !namesOnePackage(path) })...)
}

// testedPackages returns the program's own packages that have tests. A package of
// its modules that is not linked counts if it holds tests alone, or if they import
// one that is linked. The rest belong to other programs.
func testedPackages(req request, graph []*listedPackage) ([]*listedPackage, error) {
	byPath, trees := map[string]*listedPackage{}, map[string]bool{}
	for _, pkg := range graph {
		if pkg.own {
			byPath[pkg.ImportPath] = pkg
		}
		if pkg.Module.Main && pkg.Module.Dir != "" {
			trees[pkg.Module.Dir+"/..."] = true
		}
	}
	if len(trees) > 0 {
		others, err := goList(req, false, slices.Sorted(maps.Keys(trees))...)
		if err != nil {
			return nil, err
		}
		linked := maps.Clone(byPath)
		isLinked := func(path string) bool { return linked[path] != nil }
		for _, pkg := range others {
			imports := slices.Concat(pkg.TestImports, pkg.XTestImports)
			if len(pkg.sources()) == 0 || slices.ContainsFunc(imports, isLinked) {
				byPath[pkg.ImportPath] = pkg
			}
		}
	}
	var tested []*listedPackage
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		if pkg := byPath[path]; len(pkg.TestGoFiles)+len(pkg.XTestGoFiles) > 0 && !pkg.isDownloaded() {
			tested = append(tested, pkg)
		}
	}
	return tested, nil
}

// checkUnlinked checks files without the bodies of the binary's functions, at
// which a test's calls end.
func (t *testLister) checkUnlinked(pkg *listedPackage, names []string) *checkedPackage {
	c := t.parse(pkg, names, 0)
	c.eachFunc(func(name string, file *ast.File, fn *ast.FuncDecl) {
		if fn.Body != nil && t.references.linked[name] && !t.references.inTestFile(file.FileStart) {
			stubBody(fn)
		}
	})
	t.check(c, true)
	return c
}

// addPackage reads the tests in a package and in its external test package. The
// go command would compile again each package that lies between the two. Without
// that some types do not match, but names still resolve.
func (t *testLister) addPackage(pkg *listedPackage) {
	plain := t.checked[pkg.ImportPath]
	defer func() { t.checked[pkg.ImportPath] = plain }()
	var checked []*checkedPackage
	if len(pkg.TestGoFiles) > 0 {
		checked = append(checked, t.checkUnlinked(pkg, append(pkg.sources(), pkg.TestGoFiles...)))
	}
	if len(pkg.XTestGoFiles) > 0 {
		path := pkg.ImportPath + "_test"
		checked = append(checked, t.checkUnlinked(&listedPackage{ImportPath: path, symbolPath: path, Dir: pkg.Dir, ImportMap: pkg.ImportMap}, pkg.XTestGoFiles))
		delete(t.checked, path)
	}

	first := len(t.tests)
	var setUp []string // runs before every test of the package
	for _, c := range checked {
		c.files = slices.DeleteFunc(c.files, func(file *ast.File) bool { return !t.references.inTestFile(file.FileStart) })
		t.references.addFiles(c)
		c.eachFunc(func(_ string, _ *ast.File, fn *ast.FuncDecl) {
			object, ok := c.info.Defs[fn.Name].(*types.Func)
			switch name := fn.Name.Name; {
			case !ok || fn.Recv != nil:
			case name == "init" || name == "TestMain" && !takesT(object):
				setUp = append(setUp, t.references.key(object))
			case isTestName(name, "Example") && fn.Type.Params.NumFields() == 0,
				(isTestName(name, "Test") || isTestName(name, "Fuzz")) && fn.Type.Params.NumFields() == 1:
				at := t.fset.Position(fn.Pos())
				t.tests = append(t.tests, sourceTest{Package: pkg.ImportPath, Name: name, File: at.Filename, Line: at.Line})
				t.starts = append(t.starts, []string{t.references.key(object)})
			}
		})
	}
	for i := first; i < len(t.tests); i++ {
		t.starts[i] = append(t.starts[i], setUp...)
	}
	t.references.symbolPaths[pkg.ImportPath] = pkg.symbolPath
}

func takesT(fn *types.Func) bool {
	params := fn.Signature().Params()
	return params.Len() == 1 && params.At(0).Type().String() == "*testing.T"
}

// isTestName applies the go command's rule, under which Testify is no test.
func isTestName(name, prefix string) bool {
	rest, ok := strings.CutPrefix(name, prefix)
	next, _ := utf8.DecodeRuneInString(rest)
	return ok && !unicode.IsLower(next)
}

// addTests stores the tests of a reply.
func (m *merger) addTests(tests []sourceTest) {
	for _, listed := range tests {
		test := static.Test{Package: printable(listed.Package), Name: printable(listed.Name), File: listed.File, Line: listed.Line}
		for _, name := range listed.Calls {
			test.Calls = append(test.Calls, m.named(name)...)
		}
		slices.Sort(test.Calls)
		test.Calls = slices.Compact(test.Calls)
		m.Tests = append(m.Tests, test)
	}
}
