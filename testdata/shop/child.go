package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// announcement starts the line that a server prints once it is ready.
const announcement = "listening on "

// child is another process of this binary, playing another role.
type child struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout io.Reader
}

// startChild starts a process that lives as long as its standard input is
// open. The kernel closes that pipe however the parent dies.
func startChild(role string, args ...string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.Command(self, append(args, "-role", role, "-for", lifetime.String())...)}
	c.cmd.Args[0] = "shop-" + role
	c.cmd.Stderr = os.Stderr
	if c.stdin, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if c.stdout, err = c.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := c.cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting the %s: %w", role, err)
	}
	return c, nil
}

// awaitAddress returns the address that the child announces.
func (c *child) awaitAddress() (string, error) {
	line, err := bufio.NewReader(c.stdout).ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("%s ended before it was ready: %w", c.cmd.Args[0], err)
	}
	return strings.TrimPrefix(strings.TrimSpace(line), announcement), nil
}

// stop ends the child and waits for it.
func (c *child) stop() {
	c.stdin.Close()
	c.cmd.Wait()
}

// renameProcess keeps a child from being found under the name "shop". It does
// nothing outside Linux.
func renameProcess(name string) { os.WriteFile("/proc/self/comm", []byte(name), 0) }

// watchParent calls gone once the parent has let go of standard input.
func watchParent(gone func()) {
	io.Copy(io.Discard, os.Stdin)
	gone()
}
