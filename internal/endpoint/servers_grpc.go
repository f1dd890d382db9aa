package endpoint

import (
	"errors"
	"fmt"
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/uprobe"
)

const (
	grpcPackage   = "google.golang.org/grpc"
	grpcTransport = grpcPackage + "/internal/transport"
	handleStream  = grpcPackage + ".(*Server).handleStream" // (s, t ServerTransport, stream)
)

var (
	// processRPC are what handleStream calls once it has found the method. They are
	// never inlined, and in every release three words follow the stream in their arguments.
	processRPC = []string{
		grpcPackage + ".(*Server).processRPC",
		grpcPackage + ".(*Server).processUnaryRPC",
		grpcPackage + ".(*Server).processStreamingRPC",
	}
	// writeStatus take (t, stream, status).
	writeStatus = []string{
		grpcTransport + ".(*http2Server).writeStatus", grpcTransport + ".(*serverHandlerTransport).writeStatus",
		grpcTransport + ".(*http2Server).WriteStatus", grpcTransport + ".(*serverHandlerTransport).WriteStatus",
	}
)

func (s *servers) hasGRPC() bool {
	return s.has(handleStream) || slices.ContainsFunc(processRPC, s.has)
}

func (s *servers) addGRPC() error {
	if !s.hasGRPC() {
		return nil
	}
	for _, name := range writeStatus {
		if len(s.inlined[name]) > 0 {
			return fmt.Errorf("%s was inlined by profile-guided optimisation; use a newer grpc-go, or build with -pgo=off", name)
		}
	}
	begin, status, err := s.grpcSites()
	if err != nil {
		return err
	}
	if len(s.inlined[handleStream]) == 0 {
		return errors.Join(s.addGRPCCalls(handleStream, begin), s.add(uprobe.HookEntry, bpf.RequestsRoleROLE_STATUS, status, writeStatus...))
	}
	for _, name := range processRPC {
		for _, fn := range s.image.Lookup(name) {
			const wordsFromStream, readableWords = 4, 8 // see go_argument in bpf/arch.h
			frame, _ := s.image.ArgFrame(fn)
			stream := frame.Size/8 - wordsFromStream
			if stream < 1 || stream >= readableWords {
				return fmt.Errorf("%s does not take the arguments of a release that probe knows", name)
			}
			begin.Subject = uint8(stream)
			if err := s.addGRPCCalls(name, begin); err != nil {
				return err
			}
		}
	}
	status.Path = begin.Path // for the calls to missing methods, which pass none of those
	return s.add(uprobe.HookEntry, bpf.RequestsRoleROLE_STATUS, status, writeStatus...)
}

// addGRPCCalls makes a request of each call of a function.
func (s *servers) addGRPCCalls(name string, begin bpf.RequestsSite) error {
	return errors.Join(
		s.add(uprobe.HookEntry, bpf.RequestsRoleROLE_BEGIN_GRPC, begin, name),
		s.add(uprobe.HookExits, bpf.RequestsRoleROLE_END, bpf.RequestsSite{}, name),
	)
}

// grpcSites returns the sites for handleStream and for writeStatus.
func (s *servers) grpcSites() (begin, status bpf.RequestsSite, _ error) {
	begin.Subject, status.Subject = 3, 2
	stream, err := s.types.grpcStream()
	if err != nil {
		return begin, status, err
	}
	if begin.Path, _, err = s.types.follow(stream, "method", "Stream.method"); err != nil {
		return begin, status, err
	}
	// Streams have had no status since they were split into client and server ones.
	_, statusType, err := s.types.follow(stream, "status")
	if err != nil {
		if _, statusType, err = s.types.follow(s.types.grpcError, "s"); err != nil {
			return begin, status, err
		}
	}
	status.Status, _, err = s.types.follow(statusType, "s.Code")
	return begin, status, err
}
