# Kernel tests and the demo need root. Everything is compiled as you.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
GO ?= go
PACKAGES ?= ./...

# Test programs run as root, with the environment that finds their tools.
AS_ROOT := $(if $(SUDO),-exec "$(CURDIR)/scripts/as-root")

# Test programs are kept, so that the go command links only those that have changed. Results
# are not, since it cannot see that they depend on the kernel, or on the programs that tests run.
TEST_PROGRAMS := bin/tests$(if $(findstring -race,$(TESTFLAGS)),-race)/
GO_TEST = $(GO) test $(AS_ROOT) -o $(TEST_PROGRAMS) -ldflags='-s -w' -count 1 -timeout 20m

.PHONY: build demo dist test test-dist test-matrix test-qemu test-arm64 test-qemu-short lint lint-web web generate bench soak fuzz clean

build:
	$(GO) build -o bin/probe ./cmd/probe

demo: build
	cd testdata/shop && $(GO) build -o ../../bin/shop .
	SUDO=$(SUDO) scripts/demo

dist:
	GO=$(GO) scripts/dist

test-dist: dist
	GO=$(GO) SUDO=$(SUDO) scripts/test-dist

# SLOW=1 adds the tests that call fixture.Slow. docs/internals/testing.md describes every target.
test:
	GO=$(GO) SLOW=$(SLOW) PACKAGES='$(PACKAGES)' scripts/test $(GO_TEST) $(if $(SLOW),,-short) $(TESTFLAGS)

# The accuracy tests on programs of each Go release.
RELEASES ?= 1.13 1.15 1.16 1.17 1.18 1.19 1.20 1.21 1.22 1.23 1.24 1.25 1.26 1.27
test-matrix:
	RELEASES='$(RELEASES)' scripts/test-matrix $(GO_TEST) $(TESTFLAGS)

# The kernel tests on a Debian kernel under emulation.
KERNEL ?= 6.1
test-qemu: ARCH = amd64
test-arm64: ARCH = arm64
test-qemu test-arm64:
	kernel=$$(scripts/kernel $(KERNEL) $(ARCH)) && \
		$(GO) run ./internal/fixture/qemu -arch $(ARCH) -kernel "$$kernel" -packages '$(PACKAGES)' -run '$(value RUN)' $(if $(SHORT),-short) $(if $(V),-v)

# Just enough of those to run every BPF program on the oldest kernel, and on arm64.
test-qemu-short:
	$(MAKE) test-qemu KERNEL=5.10 SHORT=1
	$(MAKE) test-arm64 SHORT=1

lint:
	$(GO) vet ./...
	golangci-lint run
	GO=$(GO) scripts/lint-imports

# These two need Node 18.18 or later. What `make web` writes is committed.
WEB_TOOLS := internal/web/node_modules/.package-lock.json
$(WEB_TOOLS): internal/web/package-lock.json
	cd internal/web && npm ci --silent

lint-web: $(WEB_TOOLS)
	cd internal/web && node_modules/.bin/tsc --checkJs --strict --noEmit && node_modules/.bin/eslint --max-warnings 0 . && node format.test.js

web: $(WEB_TOOLS)
	$(GO) test ./internal/web -update
	cd internal/web && node build.js

# Needs clang 14, llvm-strip and libbpf's headers.
generate:
	$(GO) generate ./bpf

bench:
	GO=$(GO) scripts/bench $(GO) test $(AS_ROOT) -p 1 -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 2h $(PACKAGES)

SOAK ?= 20m
soak:
	services=$$(scripts/unpack prometheus etcd caddy) && PROBE_TEST_PACKAGES=$$services PROBE_TEST_CYCLES=500 PROBE_TEST_SOAK=$(SOAK) \
		$(GO) test $(AS_ROOT) -v -p 1 -count 1 -run 'TestPrometheusSurvivesAttachCycles|TestSoak' -timeout 0 ./internal/uprobe ./bench

clean:
	rm -rf bin dist

fuzz:
	GO=$(GO) scripts/fuzz $(PACKAGES)
