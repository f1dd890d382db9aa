package export

import (
	"fmt"
	"strings"
	"testing"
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
	b := startBrowser(t)
	b.open(export(t, checkoutProfile(), Options{Format: SVG}), 1200)

	b.expect(widthOf("main.pay"), 60)
	b.mouse(rectOf("main.pay"), "mouseMoved")
	b.expect(tooltipText, "main.pay\n600.0 ms · 60% of total · 75% of parent · 100% waiting · 4 samples\n/src/shop.go:10")
	b.click(rectOf("main.checkout"))
	b.expect(widthOf("main.pay"), 75)
	b.expect(widthOf("main.worker"), 0)

	// main.pay and payment.Charge below it both match, and count once.
	b.press("/", "P", "a", "y")
	b.expect(matchCount, 2)
	b.expect(matchedText, "60% of total matched")
	b.press(".", "*")
	b.expect(matchedText, "No match")

	b.click(`document.getElementById("reset")`)
	b.expect(widthOf("main.worker"), 20)
	b.expect(matchedText, "")

	b.press("ArrowDown", "ArrowRight", "Enter")
	b.expect(widthOf("main.worker"), 100)
	b.press("Escape")
	b.expect(widthOf("main.worker"), 20)

	b.resize(400)
	b.eval("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
	b.expect(rectOf("all")+".getBoundingClientRect().right <= 400", true)
	// How many letters fit depends on the machine's font.
	b.expect("/^val[a-z]*…$/.test("+rectOf("main.validate")+".nextSibling.textContent)", true)
}

func TestHostileNamesRunNoScriptInABrowser(t *testing.T) {
	b := startBrowser(t)
	all := strings.Join(hostileNames, "")
	b.open(export(t, hostileProfile(), Options{Format: SVG, Title: all, Subtitle: all}), 1200)

	var tooltips strings.Builder
	for i := range 1 + 2*len(hostileNames) {
		rect := fmt.Sprintf(`document.querySelectorAll("#graph rect")[%d]`, i)
		b.mouse(rect, "mouseMoved")
		fmt.Fprintln(&tooltips, b.eval(tooltipText))
		b.click(rect)
		b.press("Escape")
	}
	for _, name := range hostileNames[:5] {
		if !strings.Contains(tooltips.String(), name) {
			t.Errorf("no tooltip shows %q as text", name)
		}
	}
	b.expect("typeof window.pwned", "undefined")
	b.expect(`document.querySelectorAll("script, img, parsererror, [onclick], [onmouseover]").length`, 1)
}
