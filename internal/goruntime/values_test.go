package goruntime

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/process"
)

func TestCapturesAreWhatTheProgramPassedAndReturned(t *testing.T) {
	t.Parallel()
	unoptimised := fixture.Mode{Name: "unoptimised", Flags: []string{"-gcflags=-N -l"}}
	for _, mode := range []fixture.Mode{fixture.Default, fixture.PIE, unoptimised, fixture.Default.On("1.19")} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			var signatures *Signatures
			var errs *Errors
			args, results := map[string][]string{}, map[string][]string{}
			truth := debugValues(t, mode, func(image *process.Image) {
				signatures, errs = NewSignatures(image.Binary), NewErrors(image)
			}, func(s stop) {
				capture, resultCapture, err := signatures.Captures(s.f)
				if err != nil {
					t.Fatal(err)
				}
				seen := args
				if s.atReturn {
					capture, seen = resultCapture, results
				}
				data, failed := s.run(capture.Fetches)
				if s.name == "issueToken" && bytes.Contains(data, []byte("hunter2")) {
					t.Errorf("a secret was fetched: %q", bytes.TrimRight(data, "\x00"))
				}
				for _, v := range capture.Decode(data, failed, errs) {
					switch {
					case v.Redacted:
						v.Value += "<redacted>"
					case v.Unavailable != "":
						v.Value += "<unavailable>"
					}
					seen[s.name] = append(seen[s.name], v.Name+"="+v.Value)
				}
			})
			if mode.Before("1.22") {
				// Its DWARF has no blank parameters, so the others cannot be placed.
				truth["blanks"] = reportedCall{Args: []string{"n=<unavailable>"}, Results: truth["blanks"].Results}
			}
			for name, call := range truth {
				if call.Args == nil {
					continue
				}
				if diff := cmp.Diff([][]string{call.Args, call.Results}, [][]string{args[name], results[name]}); diff != "" {
					t.Errorf("%s (-program +captured):\n%s", name, diff)
				}
			}
		})
	}
}

func TestErrorsAreDescribedAsTheProgramDoes(t *testing.T) {
	t.Parallel()
	for _, mode := range []fixture.Mode{fixture.Default, fixture.PIE, fixture.Stripped, fixture.Default.On("1.19"), fixture.Distro.On("1.19")} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			var image *process.Image
			var signatures *Signatures
			var errs *Errors
			samples, described := map[string]ErrorSample{}, map[string]Error{}
			truth := debugValues(t, mode, func(im *process.Image) {
				image, signatures, errs = im, NewSignatures(im.Binary), NewErrors(im)
			}, func(s stop) {
				slot, ok := signatures.ErrorResult(s.f)
				if !ok && !image.HasDWARF && strings.HasPrefix(s.name, "fail") && s.name != "failWrapped" {
					slot, ok = ErrorSlot{Register: 0}, true // as their declarations say
				}
				if ok && s.atReturn {
					samples[s.name] = s.errorAt(slot)
					described[s.name] = errs.Describe(samples[s.name])
				}
			})
			for name, call := range truth {
				if call.ErrorType == "" || !image.HasDWARF && (name == "crowded" || name == "failWrapped" && samples[name].Itab == 0) {
					continue
				}
				want := Error{Type: call.ErrorType, Text: call.ErrorText, Sentinel: call.Sentinel, IsSentinel: call.Sentinel != ""}
				if !image.HasDWARF && strings.HasPrefix(want.Sentinel, "main.") {
					want.Sentinel = ""
				}
				if described[name] != want {
					t.Errorf("%s returned %+v, and the program says %+v", name, described[name], want)
				}
				if listed := slices.Contains(errs.Sentinels(), samples[name].Data); listed != want.IsSentinel && name != "failErrno" {
					t.Errorf("%s returned %+v, and is among the sentinels: %t", name, want, listed)
				}
				// The program has now exited.
				if late := NewErrors(image).Describe(samples[name]); name != "failAsserted" && (late.Type != want.Type || late.Text != want.Text) {
					t.Errorf("%s returned %+v by the binary alone, and the program says %+v", name, late, want)
				}
			}
		})
	}
}
