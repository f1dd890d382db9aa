package routing

import "strings"

// runtime applies the calls with which compiled code allocates, copies and
// joins strings.
func (c *call) runtime() {
	args := &c.args
	size := func(descriptor value) value {
		if t := c.typeAt(descriptor); t != nil {
			return number(int64(t.Size))
		}
		return value{}
	}
	switch name := c.name.Base; name {
	case "newobject":
		c.returns(c.allocateType(args[0]))
	case "makeslice":
		c.returns(allocate())
	case "convT":
		boxed := allocate()
		c.move(c.s, boxed, args[1], size(args[0]))
		c.returns(boxed)
	case "typedmemmove":
		c.move(c.s, args[1], args[2], size(args[0]))
		c.returns()
	case "memmove":
		c.move(c.s, args[0], args[1], args[2])
		c.returns()
	case "growslice", "growsliceBuf":
		// Since Go 1.20: old array, new length, old capacity, count added, type.
		if c.typeAt(args[4]) == nil {
			c.skip()
			return
		}
		grown, oldLength := allocate(), sum(args[1], product(args[3], number(-1)))
		c.move(c.s, grown, args[0], product(oldLength, size(args[4])))
		c.returns(grown, args[1], args[1])
	case "concatstring2", "concatstring3", "concatstring4":
		text := ""
		for i := range int(name[len(name)-1] - '0') {
			text += c.textArg(1 + 2*i)
		}
		c.returns(newText(text))
	case "concatstring5":
		// On amd64 the last string does not fit in registers.
		text := c.textArg(1) + c.textArg(3) + c.textArg(5) + c.textArg(7)
		if len(c.arch.Go.Integers) > 10 {
			c.returns(newText(text + c.textArg(9)))
		} else {
			c.returns(newText(text + c.textAt(c.s, c.s.regs[c.arch.SP])))
		}
	case "concatstrings":
		c.returns(newText(strings.Join(c.texts(c.s, args[1], args[2]), "")))
	default:
		if strings.HasPrefix(name, "mallocgc") {
			c.returns(c.allocateType(args[1]))
		} else {
			c.skip()
		}
	}
}

// allocateType sees routers being made, also by constructors that were inlined.
func (m *interpreter) allocateType(descriptor value) value {
	if t := m.typeAt(descriptor); t != nil {
		switch t.Name {
		case "http.ServeMux", "chi.Mux", "gin.Engine", "echo.Echo", "echo.Group":
			return m.newRouter(new(router))
		case "mux.Router":
			return m.newGorillaRouter(new(router))
		}
	}
	return allocate()
}

// textArg returns the string that starts in the i'th register.
func (c *call) textArg(i int) string { return c.text(c.args[i], c.args[i+1]) }
