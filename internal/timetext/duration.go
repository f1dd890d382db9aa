// Package timetext reads durations and times as people write them. Flags,
// settings, tools, questions and the web page all share this one grammar.
//
// Its errors continue a sentence that starts with the refused text, as in
// `"60" has no unit`. Each ends with an example.
package timetext

import (
	"errors"
	"math"
	"regexp"
	"strings"
	"time"
	"unicode"
)

const day = 24 * time.Hour

var (
	errNoUnit      = errors.New("has no unit; add one, as in 90s, 15m, 2h or 30d")
	errNotDuration = errors.New(`is not a duration; write it like 500ms, 90s, 15m, 1h30m, "2 hours" or 1.5d`)
	errMonths      = errors.New("counts months or years, which have no fixed length; write it like 15m for minutes, or 30d")
	errTooLong     = errors.New("is longer than 292 years; write it like 15m or 30d")
)

// unit is a multiple of one of the units that time.ParseDuration knows.
type unit struct {
	symbol string
	times  time.Duration
}

var units = func() map[string]unit {
	all := map[string]unit{}
	for names, u := range map[string]unit{
		"ns nsec nanosecond nanoseconds":         {"ns", 1},
		"us µs μs usec microsecond microseconds": {"us", 1},
		"ms msec msecs millisecond milliseconds": {"ms", 1},
		"s sec secs second seconds":              {"s", 1},
		"m min mins minute minutes":              {"m", 1},
		"h hr hrs hour hours":                    {"h", 1},
		"d day days":                             {"h", 24},
		"w wk wks week weeks":                    {"h", 7 * 24},
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = u
		}
	}
	return all
}()

var (
	term       = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)(\pL*)`)
	monthUnit  = regexp.MustCompile(`^(M|(?i:mo|mon|months?|y|yrs?|years?))$`)
	separator  = regexp.MustCompile(`(?i)(\pL)(?:\s*,\s*|,?\s+and\s+)(\d)`)
	article    = regexp.MustCompile(`(?i)^(half\s+)?an?\s+(second|minute|hour|day|week)$`)
	thousands  = regexp.MustCompile(`(\d)\s(\d{3})`)
	twoNumbers = regexp.MustCompile(`[\d.]\s+[\d.]`)
)

// Duration reads one or more numbers, each with its unit: 90s, 1h30m, 1.5d or
// "2 hours". A day is 24 hours. Only 0 needs no unit. What time.ParseDuration
// accepts has the same meaning here, so the result may be negative.
func Duration(text string) (time.Duration, error) {
	total, _, err := parseDuration(text)
	return total, err
}

// parseDuration also returns how many days were written as whole days or weeks.
func parseDuration(text string) (total time.Duration, days int, err error) {
	text = strings.TrimSpace(text)
	if parts := article.FindStringSubmatch(text); parts != nil {
		text = "1" + parts[2]
		if parts[1] != "" {
			text = "0.5" + parts[2]
		}
	}
	text = thousands.ReplaceAllString(separator.ReplaceAllString(text, "$1$2"), "$1$2")
	if twoNumbers.MatchString(text) {
		return 0, 0, errNotDuration
	}
	text = strings.Join(strings.FieldsFunc(text, unicode.IsSpace), "")
	text, negative := strings.CutPrefix(text, "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	if text == "0" {
		return 0, 0, nil
	}
	for first := true; first || text != ""; first = false {
		parts := term.FindStringSubmatch(text)
		if parts == nil {
			return 0, 0, errNotDuration
		}
		number, name := parts[1], parts[2]
		text = text[len(parts[0]):]
		u, known := units[strings.ToLower(name)]
		switch {
		case name == "" && text == "":
			return 0, 0, errNoUnit
		case monthUnit.MatchString(name):
			return 0, 0, errMonths
		case !known:
			return 0, 0, errNotDuration
		}
		d, err := time.ParseDuration(number + u.symbol)
		if err != nil || d > (math.MaxInt64-total)/u.times {
			return 0, 0, errTooLong
		}
		total += d * u.times
		if u.times > 1 && !strings.Contains(number, ".") {
			days += int(d * u.times / day)
		}
	}
	if negative {
		return -total, -days, nil
	}
	return total, days, nil
}
