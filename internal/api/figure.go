package api

import (
	"math"
	"time"
)

// Rounded keeps the four digits of a measured value that can mean anything.
func Rounded(value float64) float64 {
	if value == 0 {
		return 0
	}
	scale := max(math.Pow(10, 3-math.Floor(math.Log10(math.Abs(value)))), 1)
	return math.Round(value*scale) / scale
}

// Figure is Rounded for a field that can be null. A quotient with nothing to
// divide by is null: it was not measured, and JSON could not hold it.
func Figure(value float64) *float64 {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return nil
	}
	return new(Rounded(value))
}

// FigureIf is Figure for a value that may not have been measured.
func FigureIf(value float64, measured bool) *float64 {
	if !measured {
		return nil
	}
	return Figure(value)
}

// InMillis returns a duration in milliseconds, rounded.
func InMillis(d time.Duration) float64 { return Rounded(float64(d) / float64(time.Millisecond)) }

// Millis is InMillis for a duration that may not have been measured.
func Millis(d time.Duration, measured bool) *float64 { return FigureIf(InMillis(d), measured) }

// Cut returns the first n of rows, and how many it left out.
func Cut[T any](rows []T, n int) ([]T, int) { return rows[:min(len(rows), n)], max(len(rows)-n, 0) }
