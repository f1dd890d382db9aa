package api

import "testing"

func TestSubjectIsWhatTheReplyNames(t *testing.T) {
	for want, reply := range map[Subject]any{
		{"shop", 7}: &AttachReply{ServiceName: "shop", PID: 7},
		{"till", 8}: &StartSessionReply{SessionInfo: SessionInfo{ServiceName: "till", PID: 8}},
		{"cart", 0}: &AskReply{ServiceName: "cart", Bottleneck: &Bottleneck{ServiceName: "till"}},
		{}:          &ServicesReply{},
	} {
		if got := AttachProcess.Subject(reply); got != want {
			t.Errorf("a %T is about %+v, want %+v", reply, got, want)
		}
	}
	for _, name := range Operations() {
		_, reply := Lookup(name).New()
		if got := Lookup(name).Subject(reply); got != (Subject{}) {
			t.Errorf("an empty reply of %s is about %+v", name, got)
		}
	}
}
