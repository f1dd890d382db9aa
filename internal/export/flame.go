package export

import (
	"bufio"
	"cmp"
	_ "embed"
	"fmt"
	"hash/crc32"
	"html"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"unicode/utf8"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/present"
)

var (
	//go:embed flame.svg.tmpl
	flameSource string
	//go:embed flame.css
	flameCSS string
	//go:embed flame.js
	flameJS string
)

var flameTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("flame").Funcs(template.FuncMap{"xml": xmlText}).Parse(flameSource))
})

// Lengths are in pixels. Horizontal positions are percentages, so that the
// graph fills any window even with scripts off.
const (
	headerHeight = 100
	legendHeight = 24
	footerHeight = 16
	rowHeight    = 20

	// Until the script has measured the window, labels are cut for this width.
	assumedWidth = 1200
	charWidth    = 7.25
	labelPadding = 8
	minLabel     = 3 // characters

	maxText = 400 // characters of a name, path or title
	shades  = 3   // of each colour, as in flame.css
)

// flamePage is the input of flame.svg.tmpl.
type flamePage struct {
	Title, Subtitle string
	Summary         string
	Wall            bool // there can be waiting, which needs a legend
	Compared        bool // colours show the change from a baseline
	Omitted         bool // some frames are not drawn
	Top, Height     int
	Boxes           []flameBox // each parent before its children
	CSS, Script     string

	total int64
}

// flameBox is a box with its place on the page.
type flameBox struct {
	Class, Name, Label string
	Text               string // Label, cut to fit
	Tooltip            string
	X, Width           string
	Y, Depth           int
	Start, Nanos       int64
}

// writeSVG draws a flame graph with its root at the top, where it is in view
// however deep the stacks are.
func writeSVG(w io.Writer, p *callgraph.Profile, opts Options) error {
	root := buildTree(p, maxFrames)
	page := flamePage{
		Title:    truncate(cmp.Or(opts.Title, "Flame graph"), maxText),
		Subtitle: truncate(opts.Subtitle, maxText),
		Summary:  present.Nanos(root.nanos) + " of CPU time",
		Wall:     opts.Kind == callgraph.Wall,
		Compared: opts.Baseline != nil,
		Top:      headerHeight,
		CSS:      flameCSS,
		Script:   flameJS,
		total:    root.nanos,
	}
	if page.Wall {
		page.Summary = present.Nanos(root.nanos) + " of wall time, summed over goroutines"
	}
	if page.Compared {
		root.compare(opts.Baseline, opts.Kind, opts.Earlier)
	}
	if page.Wall || page.Compared {
		page.Top += legendHeight
	}
	page.place(root, nil, 0)

	out := bufio.NewWriter(w)
	if err := flameTemplate().Execute(out, &page); err != nil {
		return err
	}
	return out.Flush()
}

// place adds b and all below it, with b's left edge at start nanoseconds.
func (page *flamePage) place(b, parent *box, start int64) {
	share := float64(b.nanos) / float64(page.total)
	drawn := flameBox{
		Class:   boxClass(b),
		Name:    truncate(b.name, maxText),
		Label:   truncate(boxLabel(b), maxText),
		Tooltip: page.tooltip(b, parent),
		X:       fmt.Sprintf("%.4f%%", 100*float64(start)/float64(page.total)),
		Width:   fmt.Sprintf("%.4f%%", 100*share),
		Y:       b.depth * rowHeight,
		Depth:   b.depth,
		Start:   start,
		Nanos:   b.nanos,
	}
	if page.Compared && b.kind != omittedBox {
		drawn.Class = changeClass(b)
	}
	drawn.Text = fitLabel(drawn.Label, share*assumedWidth)
	page.Boxes = append(page.Boxes, drawn)
	page.Height = max(page.Height, page.Top+drawn.Y+rowHeight+footerHeight)
	page.Omitted = page.Omitted || b.kind == omittedBox
	for _, child := range b.children {
		page.place(child, b, start)
		start += child.nanos
	}
}

func boxLabel(b *box) string {
	if b.kind == functionBox {
		return present.Label(b.name)
	}
	return b.name
}

// qualifier matches a label's package and pointer receiver.
var qualifier = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^.[]+\.(\(.*?\)\.)?`) })

// fitLabel cuts a label to a width. The qualifier goes first, because "main.…"
// says less than "valid…".
func fitLabel(label string, pixels float64) string {
	room := int((pixels - labelPadding) / charWidth)
	switch {
	case room < minLabel:
		return ""
	case utf8.RuneCountInString(label) <= room:
		return label
	}
	return truncate(label[len(qualifier().FindString(label)):], room)
}

// boxClass picks a box's colour. The shade follows the package, so that a
// change of shade marks a call into other code.
func boxClass(b *box) string {
	switch {
	case b.depth == 0:
		return "root"
	case b.kind == reasonBox:
		return "reason"
	case b.kind == omittedBox:
		return "omitted"
	}
	pkg, _, _ := strings.Cut(present.Label(b.name), ".")
	shade := strconv.Itoa(int(crc32.ChecksumIEEE([]byte(pkg)) % shades))
	if b.waiting > b.nanos/2 {
		return "wait" + shade
	}
	return "run" + shade
}

// tooltip returns lines for a box: its name, its figures, and then its source.
func (page *flamePage) tooltip(b, parent *box) string {
	figures := []string{present.Nanos(b.nanos), present.Share(b.nanos, page.total) + " of total"}
	if parent != nil {
		figures = append(figures, present.Share(b.nanos, parent.nanos)+" of parent")
	}
	if page.Wall && b.kind != reasonBox {
		figures = append(figures, present.Share(b.waiting, b.nanos)+" waiting")
	}
	if page.Compared && b.kind != omittedBox {
		figures = append(figures, formatChange(b))
	}
	if b.count == 1 {
		figures = append(figures, "1 sample")
	} else {
		figures = append(figures, fmt.Sprintf("%d samples", b.count))
	}
	text := truncate(b.name, maxText) + "\n" + strings.Join(figures, " · ")
	if b.file != "" {
		text += "\n" + truncate(b.file, maxText)
		if b.line > 0 {
			text += ":" + strconv.Itoa(b.line)
		}
	}
	return text
}

// xmlText makes lines of text safe as an element's content or an attribute.
func xmlText(text string) string {
	return escapeLines(text, html.EscapeString, "&#10;")
}
