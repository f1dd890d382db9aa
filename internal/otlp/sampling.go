package otlp

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

// weightInTraceState returns how many spans a sampled one represents, or zero if the trace
// state does not say. extra means that it was kept outside the random sample.
func weightInTraceState(traceState string) (weight float64, extra bool) {
	// https://opentelemetry.io/docs/specs/otel/trace/tracestate-probability-sampling/
	for member := range strings.SplitSeq(traceState, ",") {
		if fields, found := strings.CutPrefix(strings.TrimSpace(member), "ot="); found {
			return weightInFields(fields)
		}
	}
	return 0, false
}

func weightInFields(fields string) (weight float64, extra bool) {
	const thresholdDigits, zeroProbability = 14, 63
	for field := range strings.SplitSeq(fields, ";") {
		switch key, value, _ := strings.Cut(field, ":"); key {
		case "th": // the part of all traces that is rejected, as a fraction in hex
			if threshold, err := strconv.ParseUint(value, 16, 64); err == nil && len(value) <= thresholdDigits {
				all := uint64(1) << (4 * len(value))
				return float64(all) / float64(all-threshold), false
			}
		case "p": // the older field, in which the probability is one in a power of two
			if power, err := strconv.ParseUint(value, 10, 6); err == nil {
				weight, extra = math.Ldexp(1, int(power)), power == zeroProbability
			}
		}
	}
	return weight, extra
}

// weight is the same figure from the attributes that older samplers set, or zero.
func (a *attributes) weight() float64 {
	probability := a[samplingProbability]
	// The parameter of Jaeger's other samplers is no probability.
	if kind := strings.ToLower(a[samplerType]); kind == "probabilistic" || strings.HasSuffix(kind, "traceidratio") || kind == "traceidratiobased" {
		probability = cmp.Or(probability, a[samplerParameter])
	}
	if p := number(probability); p > 0 && p <= 1 {
		return 1 / p
	}
	if oneIn := number(a[sampleRate]); oneIn >= 1 {
		return oneIn
	}
	return 0
}

// number returns zero for what is no finite number.
func number(text string) float64 {
	if text == "" {
		return 0
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0
	}
	return n
}
