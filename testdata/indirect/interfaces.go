package main

type (
	shape   interface{ area() int }
	namer   interface{ name() string }
	roller  interface{ roll(turns int) }
	greeter interface{ hello(n int) }
	closer  interface{ shut() }
	runner  interface{ work(n int) }
	solid   interface {
		shape
		volume() int
	}

	square struct{ side int }
	circle struct{ radius int }
	cube   struct{ side int }
	file   struct{ open bool }
	worker struct{ jobs int }
	// framed gets its methods from wrappers that only adjust the receiver.
	framed struct {
		margin int
		circle
	}
	labelled struct {
		label string
		solid
	}
	greeterFunc func(n int)
	metres      int
)

//go:noinline
func (s square) area() int { record(); return s.side }

//go:noinline
func (s square) name() string { record(); return "square" }

//go:noinline
func (c *circle) area() int { record(); return c.radius }

//go:noinline
func (c *circle) roll(turns int) { record() }

//go:noinline
func (c *circle) grow(by int8) { record() }

//go:noinline
func (c *cube) area() int { record(); return c.side }

//go:noinline
func (c *cube) volume() int { record(); return c.side }

//go:noinline
func (f *file) shut() { record() }

//go:noinline
func (w *worker) work(n int) { record(); running.Done() }

//go:noinline
func (f greeterFunc) hello(n int) { f(n) }

//go:noinline
func (m metres) name() string { record(); return "metres" }

//go:noinline
func greet(int) { record() }

//go:noinline
func viaInterface(s shape) { total += s.area() }

//go:noinline
func viaEmbeddedInterface(s solid) { total += s.volume() }

//go:noinline
func viaFuncType(g greeter) { g.hello(1) }

//go:noinline
func viaAssertion(v any) {
	if r, ok := v.(roller); ok {
		r.roll(1)
	}
}

//go:noinline
func viaTypeSwitch(v any) {
	switch v := v.(type) {
	case namer:
		total += len(v.name())
	case error:
		total++
	}
}

//go:noinline
func viaDictionary[T namer](v T) { total += len(v.name()) }

//go:noinline
func deferMethod(c closer) {
	defer c.shut()
	total++
}

//go:noinline
func goMethod(r runner) { go r.work(1) }
