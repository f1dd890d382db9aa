package main

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestHostileNamesStayText(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	const (
		function = "evil<b>'\x1b]0;x\a\u009b&\"<b>--end"
		file     = "<i>'\x1b[2J\u202e</i>file."
		service  = "<u>');DROP TABLE samples;--\x1b[31m\n"
	)
	image := readFile(t, built(t, "desk", fixture.Stripped))
	rename := func(from, to string) string {
		to += strings.Repeat("x", len(from)-len(to))
		image = bytes.ReplaceAll(image, []byte(from), []byte(to))
		return to
	}
	name, fileName := "main."+rename("renamedByTheTestsOfEscaping", function), rename("renamed_by_the_tests", file)
	sh := newShell(t)
	pid := strconv.Itoa(fixture.Start(t, writeExecutable(t, sh.path("desk"), image), "doze").PID)

	inert := func(j *job) string {
		t.Helper()
		output := j.stdout.String() + j.stderr.String()
		if strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && unicode.IsControl(r) || r == '\u202e' }) || strings.Contains(output, "[31m\n") {
			t.Errorf("a control character got through: %q", output)
		}
		return output
	}
	contains(t, inert(sh.run(t, "attach", pid, "--duration", "1500ms", "--no-source", "--service", service, "--func", name)), `evil<b>'\u001b`, `<i>'\u001b[2J`, `<u>');DROP`)
	contains(t, inert(sh.run(t, "trace", pid, name, "--duration", "300ms", "--service", service)), "evil<b>")
	for _, args := range [][]string{{"search", "evil"}, {"context", name}, {"services"}, {"sql", "SELECT * FROM function_metrics"}, {"export", "--format", "folded"}} {
		contains(t, inert(sh.run(t, args...)), "<")
	}
	contains(t, inert(sh.start(t, nil, "search", "evil", "--service", "other").exits(t, 1)), "<u>")
	contains(t, inert(sh.start(t, nil, "context", name+"y").exits(t, 1)), "evil<b>")

	j := sh.run(t, "context", name, "--json", "--service", service)
	inert(j)
	if r := decode[api.ContextReply](t, j); r.ServiceName != service || r.Function.FunctionName != name || !strings.Contains(r.Function.FilePath, fileName) {
		t.Errorf("JSON changed the names: %+v", r)
	}
	if rows := sh.rows(t, "SELECT service_name, function_name FROM functions WHERE function_name LIKE 'main.evil%'"); len(rows) != 1 || rows[0][0] != service || rows[0][1] != name {
		t.Errorf("SQL changed the names: %q", rows)
	}

	j = sh.run(t, "export", "--idle")
	text, elements := svgText(t, j.stdout.String())
	contains(t, text, "evil<b>'", "<u>');DROP")
	if slices.ContainsFunc(elements, func(name string) bool { return name == "b" || name == "i" || name == "u" }) || strings.ContainsAny(j.stdout.String(), "\x1b\u009b") {
		t.Errorf("a name became markup or a control code, among %q", slices.Compact(slices.Sorted(slices.Values(elements))))
	}
}
