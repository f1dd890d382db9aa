package timetext

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	errNotTime  = errors.New(`is not a time; write it like 15m, "2 hours ago", yesterday, 00:40, "2026-01-02 15:04" or 2026-01-02T15:04:05Z`)
	errNegative = errors.New("is negative, but an age counts back from now already; write it like 15m")
)

var (
	age     = regexp.MustCompile(`(?i)^(?:now ?- ?(.+)|(?:the )?(?:last|past) (.+)|(.+) ago)$`)
	dayName = regexp.MustCompile(`(?i)^(today|yesterday)(?:,? (?:at )?(.+))?$`)
	date    = regexp.MustCompile(`(?i)^(\d{4})[-/](\d\d)[-/](\d\d)(?:(?:T| at | )(.+))?$`)
	zoned   = regexp.MustCompile(`(?i)^(.+?) ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$`)
)

// Time reads a moment in now's time zone, unless the text names another:
//
//   - an age: 15m, "2 hours ago", "last week" or now-1h;
//   - now, or today or yesterday, at midnight unless a time of day follows;
//   - a time of day, 00:40 or 3pm, which is the last time that a clock showed it;
//   - a date, with or without a time of day, as in RFC 3339.
//
// Whole days ago are days of the calendar, so 1d is yesterday at this time also
// when the clocks have changed since.
func Time(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(text), " ")
	if strings.EqualFold(text, "now") {
		return now, nil
	}
	if parts := date.FindStringSubmatch(text); parts != nil {
		midnight, err := time.Parse(time.DateOnly, strings.Join(parts[1:4], "-"))
		c, ok := parseClock(parts[4], now.Location())
		if err != nil || !ok {
			return time.Time{}, errNotTime
		}
		return c.on(midnight, 0), nil
	}
	if parts := dayName.FindStringSubmatch(text); parts != nil {
		c, ok := parseClock(parts[2], now.Location())
		if !ok {
			return time.Time{}, errNotTime
		}
		if strings.EqualFold(parts[1], "today") {
			return c.on(now.In(c.zone), 0), nil
		}
		return c.on(now.In(c.zone), -1), nil
	}
	if c, ok := parseClock(text, now.Location()); ok && text != "" {
		if today := c.on(now.In(c.zone), 0); !today.After(now) {
			return today, nil
		}
		return c.on(now.In(c.zone), -1), nil
	}
	return ago(text, now)
}

func ago(text string, now time.Time) (time.Time, error) {
	if parts := age.FindStringSubmatch(text); parts != nil {
		text = parts[1] + parts[2] + parts[3]
		if parts[2] != "" && article.MatchString("a "+text) {
			text = "a " + text // as in "last hour"
		}
	}
	total, days, err := parseDuration(text)
	switch {
	case errors.Is(err, errNotDuration):
		return time.Time{}, errNotTime
	case err != nil:
		return time.Time{}, err
	case total < 0:
		return time.Time{}, errNegative
	}
	if days != 0 {
		now = now.AddDate(0, 0, -days)
	}
	return now.Add(time.Duration(days)*day - total), nil
}

// Window reads the two ends of a window of time. An end that is left out is the
// zero time. An end that is only a time of day is on the day of the start, or else
// on the next, so that "yesterday 10:00" to 11:00 is one hour. Unlike the other
// errors of this package, its own begin with the text.
func Window(since, until string, now time.Time) (from, to time.Time, err error) {
	if since != "" {
		if from, err = Time(since, now); err != nil {
			return from, to, fmt.Errorf("%.80q %w", since, err)
		}
	}
	if until == "" {
		return from, to, nil
	}
	if c, ok := parseClock(strings.TrimSpace(until), now.Location()); ok && since != "" && strings.TrimSpace(until) != "" {
		start := from.In(c.zone)
		to = c.on(start, 0)
		if !to.After(from) && !c.on(start, 1).After(now) {
			to = c.on(start, 1)
		}
		return from, to, nil
	}
	if to, err = Time(until, now); err != nil {
		return from, to, fmt.Errorf("%.80q %w", until, err)
	}
	return from, to, nil
}

// clock is a time of day in a zone.
type clock struct {
	reading time.Time // whose date means nothing
	zone    *time.Location
}

// parseClock reads a time of day, with or without a zone. An empty text is midnight.
func parseClock(text string, zone *time.Location) (c clock, ok bool) {
	c.zone = zone
	if text == "" {
		return c, true
	}
	if parts := zoned.FindStringSubmatch(text); parts != nil {
		text, c.zone = parts[1], time.UTC
		if strings.ContainsAny(parts[2], "+-") {
			offset, err := time.Parse("-0700", (strings.Replace(parts[2], ":", "", 1) + "00")[:5])
			if err != nil {
				return c, false
			}
			_, seconds := offset.Zone()
			c.zone = time.FixedZone("", seconds)
		}
	}
	for _, layout := range []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM", "3PM", "3:04:05 PM", "3:04 PM", "3 PM"} {
		if reading, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			c.reading = reading
			return c, true
		}
	}
	return c, false
}

// on returns the moment at which the clock shows its time, some days after a date.
func (c clock) on(date time.Time, days int) time.Time {
	r := c.reading
	return time.Date(date.Year(), date.Month(), date.Day()+days, r.Hour(), r.Minute(), r.Second(), r.Nanosecond(), c.zone)
}
