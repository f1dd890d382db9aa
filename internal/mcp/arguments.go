package mcp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/timetext"
)

// maxArgument bounds a text, which replies and errors may repeat.
const maxArgument = 8 << 10

// kind is the type of an argument, once it is parsed.
type kind int

const (
	text    kind = iota // string
	count               // int, from 1
	toggle              // bool
	period              // time.Duration, above 0 and at most maxPeriod
	latency             // time.Duration, from 0
	list                // []string
)

// maxPeriod is the most time that one call may measure for.
const maxPeriod = 600 * time.Second

// param declares an argument.
type param struct {
	name     string
	field    string // of the operation's request, if that has another name
	kind     kind
	about    string
	required bool
	// preset is the default, as a client would send it.
	preset any
	// waitedPreset takes its place in a call that waits for its results.
	waitedPreset any
	oneOf        []string
}

var aliases = map[string]string{"service_name": "service", "pid": "service", "function_name": "function"}

// arguments holds parsed values by name.
type arguments map[string]any

// arg returns an argument, or the zero value if it was left out and has no default.
func arg[T any](args arguments, name string) T {
	value, _ := args[name].(T)
	return value
}

func inputSchema(params []param) json.RawMessage {
	type property struct {
		Type        string   `json:"type"`
		Items       schema   `json:"items,omitempty"`
		Description string   `json:"description,omitempty"`
		Default     any      `json:"default,omitempty"`
		Enum        []string `json:"enum,omitempty"`
	}
	types := map[kind]string{count: "integer", toggle: "boolean", list: "array"}
	items := map[kind]schema{list: {"type": "string"}}
	properties, required := schema{}, []string{}
	for _, p := range params {
		properties[p.name] = property{cmp.Or(types[p.kind], "string"), items[p.kind], p.about, p.preset, p.oneOf}
		if p.required {
			required = append(required, p.name)
		}
	}
	// Without additionalProperties, a client that validates lets the aliases through.
	return object(properties, required).encode()
}

// parseArguments takes decoded JSON. Models send null or "" for what they mean
// to leave out, and mix up numbers and strings, and none of that is an error.
func parseArguments(params []param, sent any) (arguments, error) {
	given, isObject := sent.(map[string]any)
	if sent != nil && !isObject {
		return nil, errors.New("the arguments must be a JSON object")
	}
	args := arguments{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		i := slices.IndexFunc(params, func(p param) bool { return p.name == key || p.name == aliases[key] })
		if i < 0 {
			return nil, fmt.Errorf("there is no argument %.60q; this tool takes %s", key, namesOf(params))
		}
		p, value := params[i], given[key]
		if word, ok := value.(string); value == nil || ok && strings.TrimSpace(word) == "" {
			continue
		}
		parsed, err := p.parse(value)
		if err != nil {
			shown, _ := json.Marshal(value)
			return nil, fmt.Errorf("%s must be %w, not %.60s", key, err, shown)
		}
		if earlier, twice := args[p.name]; twice && earlier != parsed {
			return nil, fmt.Errorf("%s is given twice, under different names; give it once", p.name)
		}
		args[p.name] = parsed
	}
	for _, p := range params {
		switch {
		case args[p.name] != nil:
		case p.required:
			return nil, fmt.Errorf("the argument %s is missing; this tool takes %s", p.name, namesOf(params))
		case p.waitedPreset != nil && arg[bool](args, "wait"):
			args[p.name], _ = p.parse(p.waitedPreset)
		case p.preset != nil:
			args[p.name], _ = p.parse(p.preset)
		}
	}
	return args, nil
}

func namesOf(params []param) string {
	var names []string
	for _, p := range params {
		names = append(names, p.name+present.If(p.required, " (required)"))
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// parse's error says what the value must be.
func (p param) parse(value any) (any, error) {
	if p.kind == list {
		return parseList(value)
	}
	word := scalar(value)
	switch p.kind {
	case count:
		// Zero is what some clients send for the default.
		n, err := strconv.ParseFloat(word, 64)
		if err != nil || n < 0 || n != math.Trunc(n) {
			return nil, errors.New("a whole number from 1 up")
		}
		return int(min(n, math.MaxInt32)), nil
	case toggle:
		on, err := strconv.ParseBool(word)
		if err != nil {
			return nil, errors.New("true or false")
		}
		return on, nil
	case period, latency:
		d, err := timetext.Duration(word)
		if err != nil || d < 0 {
			return nil, errors.New(`a duration with its unit, such as "500ms", "30s" or "2m"`)
		}
		if p.kind == period && (d == 0 || d > maxPeriod) {
			return nil, fmt.Errorf(`above 0s and at most %.0fs, such as "30s"`, maxPeriod.Seconds())
		}
		return d, nil
	}
	if p.oneOf != nil {
		word = strings.ToLower(word)
		if !slices.Contains(p.oneOf, word) {
			return nil, errors.New("one of " + strings.Join(p.oneOf, ", "))
		}
	}
	if _, isBool := value.(bool); isBool || word == "" || len(word) > maxArgument {
		return nil, fmt.Errorf("a string of at most %d bytes", maxArgument)
	}
	return word, nil
}

// scalar returns a string, number or boolean as text, and "" for anything else.
func scalar(value any) string {
	switch value := value.(type) {
	case string:
		return strings.TrimSpace(value)
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case bool, int, json.Number:
		return fmt.Sprint(value)
	}
	return ""
}

// parseList takes an array, or one string with commas or line breaks.
func parseList(value any) (words []string, err error) {
	items, isArray := value.([]any)
	if !isArray {
		items = []any{value}
	}
	for _, item := range items {
		joined, ok := item.(string)
		if !ok {
			return nil, errors.New("an array of strings")
		}
		for word := range strings.FieldsFuncSeq(joined, func(r rune) bool { return r == ',' || r == '\n' }) {
			if word := strings.TrimSpace(word); word != "" {
				words = append(words, word)
			}
		}
	}
	return words, nil
}
