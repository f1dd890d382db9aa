package present

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// The functions that take a pointer give "" for nil, which is a figure that was not measured.

// Digits rounds to three significant digits, or to a whole number. It keeps trailing zeros,
// which line up in a table.
func Digits(v float64) string {
	decimals := 0
	for scaled := math.Abs(v); scaled > 0 && scaled < 99.95; scaled *= 10 {
		decimals++
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

// Number is Digits without the trailing zeros.
func Number(v float64) string {
	rounded, _ := strconv.ParseFloat(Digits(v), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Duration changes to the next unit where three digits would round to 1000.
func Duration(ms *float64) string {
	switch {
	case ms == nil:
		return ""
	case *ms < 0:
		return "-" + Duration(new(-*ms))
	case *ms < 0.0009995:
		return fmt.Sprintf("%.0fns", *ms*1e6)
	case *ms < 0.9995:
		return Digits(*ms*1e3) + "µs"
	case *ms < 999.5:
		return Digits(*ms) + "ms"
	}
	return Digits(*ms/1e3) + "s"
}

// Nanos is a time in an exported picture. Summed over goroutines, that can be hours.
func Nanos(nanos int64) string {
	switch n := float64(nanos); {
	case n >= 3600e9:
		return fmt.Sprintf("%.2f h", n/3600e9)
	case n >= 1e9:
		return fmt.Sprintf("%.2f s", n/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.1f ms", n/1e6)
	default:
		return fmt.Sprintf("%.1f µs", n/1e3)
	}
}

// Rate gives calls a minute in the unit that suits them.
func Rate(perMinute *float64) string {
	switch {
	case perMinute == nil:
		return ""
	case *perMinute < 60:
		return Digits(*perMinute) + "/min"
	}
	return Digits(*perMinute/60) + "/s"
}

// leastPercent is the least that does not round to 0.0.
const leastPercent = 0.05

// Percent rounds to tenths, but never a part to nothing. It pads the figure for a table.
func Percent(pct *float64) string {
	if pct != nil && *pct > 0 && *pct < leastPercent {
		return " <0.1%"
	}
	return Measured("%5.1f%%", pct)
}

// ShortPercent is Percent for running text, without padding or a trailing zero.
func ShortPercent(pct *float64) string {
	if pct == nil || *pct > 0 && *pct < leastPercent {
		return strings.TrimSpace(Percent(pct))
	}
	return Number(math.Round(10**pct)/10) + "%"
}

// Share is the percentage of a flame graph's box. It never rounds a part to nothing or to the whole.
func Share(part, whole int64) string {
	pct := 100 * float64(part) / float64(whole)
	switch {
	case part > 0 && pct < 0.1:
		return "<0.1%"
	case part < whole && pct > 99.9:
		return ">99.9%"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", pct), ".0") + "%"
}

// RoundUp rounds a margin up to tenths, so that it never claims more precision than there is.
func RoundUp(pct float64) float64 { return math.Ceil(10*pct) / 10 }

// Margin is RoundUp for running text.
func Margin(pct float64) string { return Number(RoundUp(pct)) }

// InPercent turns a fraction, which may be nil, into a percentage.
func InPercent(fraction *float64) *float64 {
	if fraction == nil {
		return nil
	}
	return new(100 * *fraction)
}
