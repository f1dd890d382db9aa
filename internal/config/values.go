package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/probe/probe/internal/timetext"
)

// badValue refuses a scalar that an expander wrote. The reason continues a sentence that
// starts with the text, as in `"x" is not a number`.
func badValue(node *yaml.Node, reason string) error {
	return fmt.Errorf("line %d: %s: %.80q %s", node.Line, node.Anchor, node.Value, reason)
}

// Number is a number that may be written in quotes.
type Number float64

// UnmarshalYAML implements yaml.Unmarshaler.
func (n *Number) UnmarshalYAML(node *yaml.Node) error {
	value, err := strconv.ParseFloat(node.Value, 64)
	switch {
	case strings.Contains(node.Value, ","):
		return badValue(node, "has a comma, which could mark a fraction, group digits or part two values; write one number, like 1.2")
	case err != nil:
		return badValue(node, "is not a number; write it like 2 or 0.5")
	}
	*n = Number(value)
	return nil
}

// Count is a whole number that may be written in quotes.
type Count int

// grouped matches a number whose point may be a separator of thousands.
var grouped = regexp.MustCompile(`\.\d{3}$`)

// UnmarshalYAML implements yaml.Unmarshaler.
func (c *Count) UnmarshalYAML(node *yaml.Node) error {
	value, err := strconv.ParseFloat(node.Value, 64)
	if err != nil || value != math.Trunc(value) || math.Abs(value) > 1<<53 || grouped.MatchString(node.Value) {
		return badValue(node, "is not a whole number; write it like 1000, without a unit, comma or point")
	}
	*c = Count(value)
	return nil
}

// Switch is true or false, in any of the ways that people write those.
type Switch bool

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *Switch) UnmarshalYAML(node *yaml.Node) error {
	switch strings.ToLower(node.Value) {
	case "true", "yes", "y", "on", "1":
		*s = true
	case "false", "no", "n", "off", "0":
		*s = false
	default:
		return badValue(node, "is neither true nor false; write one of those")
	}
	return nil
}

// Duration is a length of time, written like 15m, 1h30m or 30d.
type Duration time.Duration

const (
	second = Duration(time.Second)
	day    = Duration(24 * time.Hour)
)

// UnmarshalYAML implements yaml.Unmarshaler.
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	value, err := timetext.Duration(node.Value)
	if err != nil {
		return badValue(node, err.Error())
	}
	*d = Duration(value)
	return nil
}

// String writes d as a file would.
func (d Duration) String() string {
	if d != 0 && d%day == 0 {
		return strconv.Itoa(int(d/day)) + "d"
	}
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	return strings.Replace(text, "h0m", "h", 1)
}
