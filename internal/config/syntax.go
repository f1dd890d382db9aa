package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

var (
	// plainText undoes what editors, joining files and pasting from a web page leave.
	plainText = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "", ":\u00a0", ": ")
	// pastedDash matches a no-break space after the dash of a list's entry, which would
	// make both a part of the value.
	pastedDash = regexp.MustCompile(`(?m)^( *-)\x{a0}`)
	// ignored matches comment lines and trailing blanks, in which the parser would
	// refuse a tab or another encoding.
	ignored = regexp.MustCompile(`(?m)^[ \t\x{a0}]*#.*|[ \t\x{a0}]+$`)
)

// readLines returns a file as lines of UTF-8. A byte-order mark selects its encoding.
func readLines(r io.Reader) ([]string, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxFileBytes {
		return nil, errors.New("the file is over 1 MiB")
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(content))
	if err != nil {
		return nil, err
	}
	text = pastedDash.ReplaceAllString(plainText.Replace(text), "$1 ")
	lines := strings.Split(ignored.ReplaceAllString(text, ""), "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", i+1)
		}
	}
	return lines, nil
}

// readDocument returns a file's one YAML document, which is an empty node if it has none.
func readDocument(r io.Reader) (*yaml.Node, error) {
	lines, err := readLines(r)
	if err != nil {
		return nil, err
	}
	documents, err := parseYAML(lines)
	switch {
	case err != nil:
		return nil, explainSyntax(lines, err)
	case len(documents) > 1:
		return nil, fmt.Errorf(`line %d: there are more settings after a "---"; remove that line`, documents[1].Line)
	case len(documents) == 0:
		return new(yaml.Node), nil
	}
	return documents[0].Content[0], nil
}

// parseYAML returns the documents that are not empty.
func parseYAML(lines []string) (documents []*yaml.Node, err error) {
	parser := yaml.NewDecoder(strings.NewReader(strings.Join(lines, "\n")))
	for {
		document := new(yaml.Node)
		switch err := parser.Decode(document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		case !isEmpty(document.Content[0]):
			documents = append(documents, document)
		}
	}
}

// commonMistakes cause errors that the parser reports in its own terms, and often on
// another line.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("^ *```"), "is a Markdown fence; remove it and its partner"},
	{regexp.MustCompile(`^ *[^\PZ ]|^ *\t`), "is indented with a tab or a special space, such as a no-break space; use plain spaces"},
	{regexp.MustCompile(`(: |- |\[|, )\*($|[^\w]|\w+[^\w\s])`), `has a value that starts with *; put it in quotes, like "*"`},
	{regexp.MustCompile(`: \[[\da-f:]*\]:`), `has an address that starts with [; put it in quotes, like "[::1]:7070"`},
	{regexp.MustCompile(`^ *[a-z_]+(:\S| *=)`), `is not written as "key: value", with a space after the colon`},
}

func explainSyntax(lines []string, err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	for _, mistake := range commonMistakes {
		if i := slices.IndexFunc(lines, mistake.pattern.MatchString); i >= 0 {
			return fmt.Errorf("line %d %s (the parser says: %s)", i+1, mistake.advice, cause)
		}
	}
	// The parser names no line for some errors, and for others the start of the block.
	// The line at fault ends the shortest part of the file that gives the same error.
	i := sort.Search(len(lines)-1, func(i int) bool {
		_, partial := parseYAML(lines[:i+1])
		return partial != nil && partial.Error() == err.Error()
	})
	// Only its start is quoted, because a value may be a password.
	return fmt.Errorf("line %d, which starts with %.8q, is not YAML; remove it, or check its indentation, quotes and brackets (the parser says: %s)",
		i+1, strings.TrimSpace(lines[i]), cause)
}

func isEmpty(node *yaml.Node) bool {
	return node.IsZero() || node.Kind == yaml.ScalarNode && (node.Tag == "!!null" || strings.TrimSpace(node.Value) == "")
}
