package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

// document reads a file's one YAML document, which is an empty node if it has none.
func document(r io.Reader) (*yaml.Node, error) {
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
	// Files that were joined have a byte-order mark in the middle, and text from
	// a web page has no-break spaces.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "", ":\u00a0", ": ").Replace(text)
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		line = strings.TrimRight(line, " \t\u00a0")
		content := strings.TrimLeft(line, " \t\u00a0")
		switch {
		case strings.HasPrefix(content, "#"):
			line = ""
		case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", i+1)
		}
		lines[i] = line
	}

	root := new(yaml.Node)
	for parser := yaml.NewDecoder(strings.NewReader(strings.Join(lines, "\n"))); ; {
		var doc yaml.Node
		switch err := parser.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explainSyntax(lines, err)
		case isEmpty(doc.Content[0]):
		case !root.IsZero():
			return nil, fmt.Errorf(`line %d: there are more settings after a "---"; remove that line`, doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

// slips are the usual causes of errors that the parser reports in its own terms,
// and often on another line.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("^```"), "is a Markdown fence; remove it and its partner"},
	{regexp.MustCompile(`^ *\t`), "is indented with a tab, which YAML forbids; use spaces"},
	{regexp.MustCompile(`^ *\x{a0}`), "is indented with a no-break space; use plain spaces"},
	{regexp.MustCompile(`(: |- |\[|, )\*($|[^\w]|\w+[^\w\s])`), `has a value that starts with *; put it in quotes, like "*"`},
	{regexp.MustCompile(`: \[[\da-f:]*\]:`), `has an address that starts with [; put it in quotes, like "[::1]:7070"`},
	{regexp.MustCompile(`^ *[a-z_]+(:\S| *=)`), `is not written as "key: value", with a space after the colon`},
}

func explainSyntax(lines []string, err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	for _, slip := range slips {
		for i, line := range lines {
			if slip.pattern.MatchString(line) {
				return fmt.Errorf("line %d %s (the parser says: %s)", i+1, slip.advice, cause)
			}
		}
	}
	return fmt.Errorf("%s; check the indentation, quotes and brackets there", cause)
}

func isEmpty(node *yaml.Node) bool {
	return node.IsZero() || node.Kind == yaml.ScalarNode && (node.Tag == "!!null" || strings.TrimSpace(node.Value) == "")
}
