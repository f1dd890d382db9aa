// Package travelers deals with the people on a flight.
package travelers

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"example.com/faults/fault"
)

var errNotCached = errors.New("not in the cache")

type passenger struct{ name, nationality string }

// Import reads a flight's passengers, and returns how many there are.
func Import(flight int) (int, error) {
	text, err := cachedList(flight)
	if err != nil {
		text = download(flight)
	}
	all, err := decode(bufio.NewReader(strings.NewReader(text)))
	if err != nil {
		return 0, err
	}
	return len(all), register(all)
}

func cachedList(flight int) (string, error) {
	time.Sleep(2 * time.Millisecond)
	return "", fmt.Errorf("flight %d: %w", flight, errNotCached)
}

func download(flight int) string {
	time.Sleep(45 * time.Millisecond)
	if fault.On(fault.FailingCallee) && flight%4 == 0 {
		return "Ada,GB\nBo,ZZ\n"
	}
	return "Ada,GB\nBo,SE\n"
}

func decode(lines *bufio.Reader) (all []passenger, err error) {
	for {
		p, err := readOrFail(lines)
		if err == io.EOF {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
}

func readOrFail(lines *bufio.Reader) (passenger, error) {
	line, err := lines.ReadString('\n')
	if err != nil {
		return passenger{}, err
	}
	name, nationality, _ := strings.Cut(strings.TrimSpace(line), ",")
	return passenger{name, nationality}, nil
}

func register(all []passenger) error {
	for _, p := range all {
		if err := admit(p); err != nil {
			return err
		}
	}
	return nil
}

func admit(p passenger) error {
	if _, err := region(p.nationality); err != nil {
		return err
	}
	return rejectInvalid(p)
}

var regions = map[string]string{"GB": "Europe", "SE": "Europe"}

func region(nationality string) (string, error) {
	if name, ok := regions[strings.ToUpper(nationality)]; ok {
		return name, nil
	}
	return "", fmt.Errorf("no region has %q", nationality)
}

func rejectInvalid(p passenger) error {
	if strings.TrimSpace(p.name) == "" {
		return fmt.Errorf("a passenger from %s has no name", p.nationality)
	}
	return nil
}
