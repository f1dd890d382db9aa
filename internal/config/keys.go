package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// schema is the defaults as YAML, from which the keys and their shapes are read. Each
// list of sections has one entry, to show its keys.
var schema = sync.OnceValue(func() *yaml.Node {
	c, root := Default(), new(yaml.Node)
	c.Serve.Watch, c.Access.Tokens, c.Access.Grants = []Watch{{}}, []Token{{}}, []Grant{{}}
	_ = root.Encode(c) // a Config always encodes
	return root
})

// entryOf returns the shape of the entries of a list in the schema.
func entryOf(list *yaml.Node) *yaml.Node {
	if len(list.Content) == 0 {
		return new(yaml.Node)
	}
	return list.Content[0]
}

// valueOf returns the value of a key in a mapping, or nil.
func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if mapping.Kind == yaml.MappingNode && pair[0].Value == key {
			return pair[1]
		}
	}
	return nil
}

// keyPaths returns the path of every key in a part of the schema, including sections.
func keyPaths(shape *yaml.Node, prefix string) (paths []string) {
	if shape.Kind == yaml.SequenceNode {
		shape = entryOf(shape)
	}
	for pair := range slices.Chunk(shape.Content, 2) {
		path := prefix + pair[0].Value
		paths = append(append(paths, path), keyPaths(pair[1], path+".")...)
	}
	return paths
}

var entryNumber = regexp.MustCompile(`\[\d+\]`)

// unknownKey says what was probably meant by a key in a section: the same key
// in another section, or one that is spelled almost like it.
func unknownKey(section, key string) error {
	if section != "" {
		section += "."
	}
	key = fmt.Sprintf("%.80s", key)
	unknown := fmt.Sprintf("unknown key %q", section+key)
	if strings.HasPrefix(key, "\u00a0") {
		return fmt.Errorf("%s, which is indented with a no-break space; use plain spaces", unknown)
	}
	section, key = entryNumber.ReplaceAllString(section, ""), strings.ToLower(strings.TrimSpace(key))

	const editCost, sectionCost = 2, 1
	var nearest, siblings []string
	least := editCost*(len(key)/3) + sectionCost // a third of the letters may be wrong
	for _, path := range keyPaths(schema(), "") {
		names := strings.Split(path, ".")
		end := strings.Join(names[max(len(names)-1-strings.Count(key, "."), 0):], ".")
		distance := editCost * levenshtein.ComputeDistance(key, end)
		if path != section+end {
			distance += sectionCost
		}
		if distance < least {
			least, nearest = distance, nil
		}
		if distance == least {
			nearest = append(nearest, path)
		}
		if name := names[len(names)-1]; path == section+name {
			siblings = append(siblings, name)
		}
	}
	switch {
	case nearest == nil:
		return fmt.Errorf("%s; the keys there are %s", unknown, strings.Join(siblings, ", "))
	case least == sectionCost:
		return fmt.Errorf("%s; it is in the wrong section, or wrongly indented: its place is %s", unknown, strings.Join(nearest, " or "))
	}
	return fmt.Errorf("%s; did you mean %s?", unknown, strings.Join(nearest, " or "))
}
