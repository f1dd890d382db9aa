package callgraph

import "testing"

func TestNativeCodeIsOwnUnlessItCameWithTheSystem(t *testing.T) {
	for frame, want := range map[Frame]bool{
		{Function: "processCommand"}:                                                     true,
		{Function: "_addReply", File: "networking.c"}:                                    true,
		{Function: "redis-7.0+0x1a2b0"}:                                                  true,
		{Function: "<shop::Cart as core::fmt::Debug>::fmt", File: "src/cart.rs"}:         true,
		{Function: "render", Module: "/opt/shop/libplugin.so"}:                           true,
		{Function: "JS:*price /srv/shop.js:3:14", Module: JITModule}:                     true,
		{Function: "read", Module: "/usr/lib/x86_64-linux-gnu/libc.so.6"}:                false,
		{Function: "tcp_sendmsg", Module: KernelModule}:                                  false,
		{Function: "__libc_start_main"}:                                                  false,
		{Function: "std::vector<int>::push_back"}:                                        false,
		{Function: "<alloc::vec::Vec<T> as core::ops::drop::Drop>::drop"}:                false,
		{Function: "serde::de::parse", File: "/home/a/.cargo/registry/src/serde/lib.rs"}: false,
		{Function: "memeqbody", File: "internal/bytealg/equal_amd64.s"}:                  false,
		{Function: "example.com/parser.yyParse", File: "grammar.y"}:                      false,
		{Function: CutFrame}: false,
	} {
		if got := frame.OwnNative(); got != want {
			t.Errorf("%+v: own is %v", frame, got)
		}
	}
}
