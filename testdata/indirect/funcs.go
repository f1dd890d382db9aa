package main

type hooks struct {
	count         int
	before, after func(string)
}

type command struct {
	name string
	run  func(a, b, c int)
}

var (
	variable  = initial
	table     = [...]func(int) int{first, second}
	commands  = []command{{"start", start}, {"stop", stop}}
	operators = map[string]func(a, b int) int{"add": add}
)

//go:noinline
func initial() { record() }

//go:noinline
func first(int) int { record(); return 1 }

//go:noinline
func second(int) int { record(); return 1 }

//go:noinline
func start(a, b, c int) { record() }

//go:noinline
func stop(a, b, c int) { record() }

//go:noinline
func add(a, b int) int { record(); return 1 }

//go:noinline
func double(int) int { record(); return 1 }

//go:noinline
func halve(int) int { record(); return 1 }

//go:noinline
func negate(int) int { record(); return 1 }

//go:noinline
func chosen(int) int { record(); return 1 }

//go:noinline
func onBefore(string) { record() }

//go:noinline
func onAfter(string) { record() }

//go:noinline
func cleanUp() { record() }

//go:noinline
func background() { record(); running.Done() }

//go:noinline
func makeCounter(n int) func() int {
	return func() int { record(); n++; return n }
}

//go:noinline
func newHooks() *hooks { return &hooks{before: onBefore, after: onAfter} }

//go:noinline
func choose() func(int) int { return chosen }

//go:noinline
func viaClosure(next func() int) { total += next() }

//go:noinline
func viaMethodValue(f func(int8)) { f(1) }

//go:noinline
func viaField(h *hooks) { h.after("") }

//go:noinline
func viaVariable() { variable() }

//go:noinline
func viaTable(i int) { total += table[i](i) }

//go:noinline
func viaSliceOfStructs(i int) { commands[i].run(1, 2, 3) }

//go:noinline
func viaMap(name string) { total += operators[name](1, 2) }

//go:noinline
func viaArgument(f func(int) int) { total += f(1) }

//go:noinline
func viaOtherArgument(f func(int) int) { total += f(2) }

//go:noinline
func viaResult() { total += choose()(1) }

//go:noinline
func viaCapture(f func(int) int) { twice(func() { total += f(1) }) }

//go:noinline
func twice(f func()) { f(); f() }

//go:noinline
func deferValue(f func()) {
	defer f()
	total++
}

//go:noinline
func goValue(f func()) { go f() }
