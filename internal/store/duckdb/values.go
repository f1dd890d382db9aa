package duckdb

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strings"
	"time"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/probe/probe/internal/store"
)

// jsonValue turns a value of the driver's into one that JSON can hold. The driver
// gives several SQL types one Go type, so it needs the type of the column.
func jsonValue(value any, sqlType string) any {
	switch v := value.(type) {
	case nil, bool, string, int8, int16, int32, int64, uint8, uint16, uint32, uint64:
		return v
	case float32:
		if text, ok := jsonValue(float64(v), sqlType).(string); ok {
			return text
		}
		return v
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
		return v
	case *big.Int:
		if v.IsInt64() {
			return v.Int64()
		}
		return json.Number(v.String())
	case duckdb.Decimal:
		return json.Number(v.String())
	case duckdb.Interval:
		return intervalText(v)
	case duckdb.Union:
		return jsonValue(v.Value, sqlType)
	case time.Time:
		switch strings.TrimRight(sqlType, "[]0123456789") {
		case "DATE":
			return v.Format(time.DateOnly)
		case "TIME":
			return v.Format("15:04:05.999999")
		case "TIMETZ":
			return v.Format("15:04:05.999999Z07:00")
		}
		return v.UTC().Format(time.RFC3339Nano)
	case []byte:
		if len(v) == len(duckdb.UUID{}) && strings.Contains(sqlType, "UUID") {
			return (*duckdb.UUID)(v).String()
		}
		return store.Storable(string(v))
	case []any:
		list := make([]any, len(v))
		for i, element := range v {
			list[i] = jsonValue(element, sqlType)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(v))
		for key, element := range v {
			object[key] = jsonValue(element, sqlType)
		}
		return object
	case duckdb.OrderedMap:
		object := make(map[string]any, v.Len())
		values := v.Values()
		for i, key := range v.Keys() {
			object[fmt.Sprint(jsonValue(key, sqlType))] = jsonValue(values[i], sqlType)
		}
		return object
	}
	return fmt.Sprint(value)
}

func intervalText(v duckdb.Interval) string {
	var parts []string
	if v.Months != 0 {
		parts = append(parts, fmt.Sprintf("%dmo", v.Months))
	}
	// A Duration reaches only 292 years, so whole days are taken out first.
	const day = int64(24 * time.Hour / time.Microsecond)
	if days := int64(v.Days) + v.Micros/day; days != 0 {
		parts = append(parts, fmt.Sprintf("%dd", days))
	}
	if rest := time.Duration(v.Micros%day) * time.Microsecond; rest != 0 || parts == nil {
		parts = append(parts, rest.String())
	}
	return strings.Join(parts, " ")
}
