package export

import (
	"fmt"
	"strings"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

const (
	matchedText = `document.getElementById("matched").textContent`
	matchCount  = `document.querySelectorAll(".match").length`
	tooltipText = `document.getElementById("tooltip").innerText`
)

func rectOf(name string) string {
	return fmt.Sprintf(`document.querySelector('[data-name="%s"] rect')`, name)
}

// widthOf gives a box's width on screen, as a percentage of the root's.
func widthOf(name string) string {
	return fmt.Sprintf("Math.round(100 * %s.getBoundingClientRect().width / %s.getBoundingClientRect().width)", rectOf(name), rectOf("all"))
}

func TestFlameGraphZoomsAndSearchesInABrowser(t *testing.T) {
	t.Parallel()
	b := fixture.StartBrowser(t)
	b.OpenFile("flame.svg", export(t, checkoutProfile(), Options{Format: SVG}))

	b.Expect(widthOf("main.pay"), 60)
	b.Mouse(rectOf("main.pay"), "mouseMoved")
	b.Expect(tooltipText, "main.pay\n600.0 ms · 60% of total · 75% of parent · 100% waiting · 4 samples\n/src/shop.go:10")
	b.Click(rectOf("main.checkout"))
	b.Expect(widthOf("main.pay"), 75)
	b.Expect(widthOf("main.worker"), 0)

	// main.pay and payment.Charge below it both match, and count once.
	b.Press("/", "P", "a", "y")
	b.Expect(matchCount, 2)
	b.Expect(matchedText, "60% of total matched")
	b.Press(".", "*")
	b.Expect(matchedText, "No match")

	b.Click(`document.getElementById("reset")`)
	b.Expect(widthOf("main.worker"), 20)
	b.Expect(matchedText, "")

	b.Press("ArrowDown", "ArrowRight", "Enter")
	b.Expect(widthOf("main.worker"), 100)
	b.Press("Escape")
	b.Expect(widthOf("main.worker"), 20)

	b.Resize(400)
	b.Await(rectOf("all")+".getBoundingClientRect().right <= 400", true)
	// How many letters fit depends on the machine's font.
	b.Await("/^val[a-z]*…$/.test("+rectOf("main.validate")+".nextSibling.textContent)", true)
}

func TestHostileNamesRunNoScriptInABrowser(t *testing.T) {
	t.Parallel()
	b := fixture.StartBrowser(t)
	all := strings.Join(hostileNames, "")
	b.OpenFile("flame.svg", export(t, hostileProfile(), Options{Format: SVG, Title: all, Subtitle: all}))

	var tooltips strings.Builder
	for i := range 1 + 2*len(hostileNames) {
		rect := fmt.Sprintf(`document.querySelectorAll("#graph rect")[%d]`, i)
		b.Mouse(rect, "mouseMoved")
		fmt.Fprintln(&tooltips, b.Eval(tooltipText))
		b.Click(rect)
		b.Press("Escape")
	}
	for _, name := range hostileNames[:5] {
		if !strings.Contains(tooltips.String(), name) {
			t.Errorf("no tooltip shows %q as text", name)
		}
	}
	b.Expect("typeof window.pwned", "undefined")
	b.Expect(`document.querySelectorAll("script, img, parsererror, [onclick], [onmouseover]").length`, 1)
}
