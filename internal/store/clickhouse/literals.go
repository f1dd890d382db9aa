package clickhouse

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/probe/probe/internal/store"
)

// 18.16 has no query parameters. All text that enters a statement goes through quote.

// quote returns a literal that equals what rows.text stores for s. It spells as
// \xNN every byte that is not plainly harmless.
func quote(s string) string {
	out := []byte{'\''}
	for _, b := range []byte(store.Storable(s)) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte(" ._-/", b) >= 0 {
			out = append(out, b)
		} else {
			out = fmt.Appendf(out, `\x%02X`, b)
		}
	}
	return string(append(out, '\''))
}

// shortList is the most numbers that are written as literals. Each literal counts
// toward max_ast_elements, and 18.16 is slow to parse them.
const shortList = 256

// in returns the condition that a column is among some numbers.
func in[T int32 | int64](column string, numbers []T) string {
	if len(numbers) == 0 {
		return "0"
	}
	if len(numbers) <= shortList {
		return fmt.Sprintf("%s IN (%s)", column, commaList(numbers))
	}
	convert := "toInt64"
	if _, narrow := any(numbers).([]int32); narrow {
		convert = "toInt32"
	}
	return fmt.Sprintf("%s IN (SELECT %s(arrayJoin(splitByChar(',', '%s'))))", column, convert, commaList(numbers))
}

func commaList[T int32 | int64](numbers []T) string {
	var list []byte
	for _, n := range numbers {
		list = strconv.AppendInt(append(list, ','), int64(n), 10)
	}
	return strings.TrimPrefix(string(list), ",")
}

// anyOf returns the condition that one of some holds.
func anyOf(conditions []string) string {
	if len(conditions) == 0 {
		return "0"
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}
