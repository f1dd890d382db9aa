package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxValues bounds the work that aliases can multiply.
const maxValues = 100_000

// An expander rewrites a file in the long form that the YAML library decodes into a
// Config. A file may use dotted keys, a single entry for a list, and a target for a
// watch. The expander also gives each key's path to errors, which the library cannot.
type expander struct {
	lines  map[string]int // of each key that is written, by its path
	values int
}

// prepare bounds the values in a document, and prepares the keys of each mapping.
func (e *expander) prepare(node *yaml.Node) error {
	e.values++
	if e.values > maxValues {
		return fmt.Errorf("line %d: the file may have at most %d values, counting those behind aliases", node.Line, maxValues)
	}
	node = cmp.Or(node.Alias, node)
	if node.Kind == yaml.MappingNode {
		if err := prepareKeys(node); err != nil {
			return err
		}
	}
	for _, child := range node.Content {
		if err := e.prepare(child); err != nil {
			return err
		}
	}
	return nil
}

// prepareKeys refuses a repeated key, and gives each value the line of its key, which a
// decoded map would lose. Several "<<" keys become one, which is all that the library takes.
func prepareKeys(mapping *yaml.Node) error {
	var own, merges []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Tag == "!!merge" {
			merges = append(merges, &yaml.Node{Kind: yaml.MappingNode, Content: pair})
			continue
		}
		if first, repeated := lines[key.Value]; repeated {
			return alreadySet(strings.Trim(fmt.Sprintf("%.80q", key.Value), `"`), key.Line, first)
		}
		key.Tag = "!!str" // the library would skip a key such as null
		own, lines[key.Value], value.Line = append(own, pair...), key.Line, key.Line
	}
	if len(merges) > 1 {
		mapping.Content = append(own, merges[0].Content[0], &yaml.Node{Kind: yaml.SequenceNode, Content: merges})
	}
	return nil
}

func alreadySet(key string, line, first int) error {
	return fmt.Errorf("line %d: %s is already set on line %d; keep one", line, key, first)
}

// expand writes to out the long form of the setting at a path, such as serve.watch[2].
// shape is that setting in the schema. An empty value leaves out null, for which the
// library keeps the default of anything but a list.
func (e *expander) expand(out, node, shape *yaml.Node, path string) error {
	node = cmp.Or(node.Alias, node)
	switch text := strings.TrimSpace(node.Value); {
	case isEmpty(node) && shape.Kind == yaml.SequenceNode && entryOf(shape).Value != "":
		return fmt.Errorf("line %d: %s is empty; write [] for none, or leave it out for [%q]", node.Line, path, entryOf(shape).Value)
	case isEmpty(node):
	case shape.Kind == yaml.SequenceNode:
		return e.list(out, node, entryOf(shape), path)
	case node.Kind == yaml.ScalarNode && valueOf(shape, "target") != nil:
		return e.expand(addKey(out, "target"), node, valueOf(shape, "target"), path)
	case shape.Kind == yaml.MappingNode:
		return e.section(out, node, shape, path)
	case node.Kind != yaml.ScalarNode:
		return fmt.Errorf("line %d: %s takes one value, not a list or keys", node.Line, path)
	default:
		// The tag keeps the text as it is written. The anchor names the node for badValue.
		*out = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: node.Line, Anchor: path}
		if strings.ContainsAny(text, "“”‘’") {
			return badValue(out, "has curly quotes; use straight ones, or none")
		}
	}
	return nil
}

func (e *expander) list(out, node, shape *yaml.Node, path string) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	for _, item := range items {
		if strings.Contains(item.Value, ",") {
			return fmt.Errorf("line %d: %s: %.80q has a comma; write several as a list, like [a, b]", item.Line, path, item.Value)
		}
		if isEmpty(cmp.Or(item.Alias, item)) {
			continue
		}
		entry, at := new(yaml.Node), entryPath(path, len(out.Content))
		out.Kind, out.Content, e.lines[at] = yaml.SequenceNode, append(out.Content, entry), item.Line
		if err := e.expand(entry, item, shape, at); err != nil {
			return err
		}
	}
	return nil
}

// entryPath names an entry of a list, counting from 1 as people do.
func entryPath(list string, index int) string { return fmt.Sprintf("%s[%d]", list, index+1) }

func (e *expander) section(out, node, shape *yaml.Node, path string) error {
	var values map[string]yaml.Node // with those that "<<" merges in
	if err := node.Decode(&values); err != nil {
		where := "in the file"
		if path != "" {
			where = "under " + path
		}
		return fmt.Errorf(`line %d: expected keys %s, each written as "key: value"`, node.Line, where)
	}
	out.Kind = yaml.MappingNode
	for _, key := range slices.SortedFunc(maps.Keys(values), func(a, b string) int {
		return cmp.Or(values[a].Line-values[b].Line, values[a].Column-values[b].Column, cmp.Compare(a, b))
	}) {
		value, out, shape, at := values[key], out, shape, path
		for name := range strings.SplitSeq(strings.TrimSpace(key), ".") {
			shape = valueOf(shape, name)
			if shape == nil {
				return fmt.Errorf("line %d: %w", value.Line, unknownKey(path, key))
			}
			out, at = addKey(out, name), strings.TrimPrefix(at+"."+name, ".")
		}
		// Dotted keys may add to a section, but nothing may be written twice.
		if first, written := e.lines[at]; written {
			return alreadySet(at, value.Line, first)
		}
		e.lines[at] = value.Line
		if err := e.expand(out, &value, shape, at); err != nil {
			return err
		}
	}
	return nil
}

// addKey returns the value of a key in a mapping, which is null if the key is new.
func addKey(mapping *yaml.Node, key string) *yaml.Node {
	mapping.Kind = yaml.MappingNode
	if valueOf(mapping, key) == nil {
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, new(yaml.Node))
	}
	return valueOf(mapping, key)
}
