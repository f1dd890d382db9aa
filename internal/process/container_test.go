package process

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

func TestContainerIsReadFromEachRuntimesCgroups(t *testing.T) {
	id, outer := fixture.ContainerID(), fixture.ContainerID()
	expand := strings.NewReplacer("ID", id, "OUTER", outer, "POD", "pod0e5a1c7e_3d2b_4f6a_9c1d_7b8e2f4a6c0d").Replace
	for cgroups, want := range map[string]string{
		"12:rdma:/\n11:cpu,cpuacct:/docker/ID\n0::/system.slice/containerd.service\n": id,
		"0::/system.slice/docker-ID.scope\n":                                          id,
		"0::/../docker-ID.scope\n":                                                    id, // seen from another container
		"3:memory:/kubepods/burstable/POD/ID\n":                                       id,
		"0::/kubepods.slice/kubepods-POD.slice/cri-containerd-ID.scope\n":             id,
		"0::/system.slice/containerd.service/kubepods-POD.slice:cri-containerd:ID\n":  id,
		"0::/kubepods.slice/kubepods-POD.slice/crio-ID.scope/container\n":             id,
		"0::/user.slice/user-1000.slice/user@1000.service/libpod-ID.scope\n":          id,
		"5:pids:/libpod_parent/libpod-ID\n":                                           id,
		"0::/docker/OUTER/kubelet.slice/cri-containerd-ID.scope\n":                    id,
		"0::/machine.slice/libpod-conmon-ID.scope\n":                                  "",
		"0::/kubepods.slice/kubepods-POD.slice/crio-conmon-ID.scope\n":                "",
		"0::/system.slice/var-lib-docker-ID-merged.mount\n":                           "",
		"0::/docker/ID0\n": "",
		"0::/\n":           "",
		"":                 "",
	} {
		if got := containerIn(expand(cgroups)); got != want {
			t.Errorf("%q is in container %q, want %q", cgroups, got, want)
		}
	}
}

func TestMainProgramIsUnderTheWrappers(t *testing.T) {
	// Each word is a process, whose pid is its place from 1, and its parent's pid.
	for list, want := range map[string][]int{
		"app:0":                               {1},
		"tini:0 bash:1 tee:2 app:2 helper:4":  {4},
		"dumb-init:0 nginx:1 nginx:2 nginx:2": {2},
		"docker-init:0 app:1 bash:0 top:3":    {2},
		"sleep:0 sh:0 app:2":                  {3},
		"sh:0 app:1 other:1":                  {2, 3},
		"pause:0":                             nil,
	} {
		var processes []containerProcess
		for i, word := range strings.Fields(list) {
			name, parent, _ := strings.Cut(word, ":")
			processes = append(processes, containerProcess{pid: i + 1, parent: must(strconv.Atoi(parent)), name: name})
		}
		var got []int
		for _, m := range mainPrograms(processes) {
			got = append(got, m.pid)
		}
		if !slices.Equal(got, want) {
			t.Errorf("the programs of %q are %v, want %v", list, got, want)
		}
	}
}

func TestFindInRealCgroups(t *testing.T) {
	exe := fixture.Build(t, "reexec", fixture.Stripped)
	for version, parent := range fixture.Hierarchies(t) {
		t.Run(version, func(t *testing.T) {
			id := fixture.ContainerID()
			twin, idle := id[:20]+fixture.ContainerID()[20:], fixture.ContainerID()
			start := func(id, script string) *fixture.Program {
				return fixture.Start(t, fixture.Tool(t, "sh"), "-ec", fixture.Cgroup(t, parent, "docker-"+id+".scope")+script, exe)
			}
			wrapper := start(id, `"$0"; exit`)
			start(twin, `exec 3<&0; "$0" <&3 | (read -r line; "$0" <&3); exit`)
			start(idle, "echo ready; read -r line")

			for _, given := range []string{id, id[:40], strings.ToUpper(id), "containerd://" + id} {
				p := must(findAny(ContainerPrefix + given))
				parent := must(readStatus(procFile(p.PID, "status")))["PPid"]
				if p.Path != exe || parent != strconv.Itoa(wrapper.PID) || p.Container() != id || !slices.Equal(Named(ContainerPrefix+given), []int{p.PID}) {
					t.Errorf("%s is %+v, a child of %s in %q", given, p, parent, p.Container())
				}
				p.Close()
			}
			if own := open(t, os.Getpid()).Container(); own == id {
				t.Error("the test is in the container")
			}
			for given, want := range map[string]string{
				id[:20]: "more digits", twin: "2 programs", idle: "only wrappers", fixture.ContainerID(): "check that it runs", "web": "not a name", "": "not a name",
			} {
				_, err := findAny(ContainerPrefix + given)
				if missing := want == "only wrappers" || want == "check that it runs"; err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrNotFound) != missing {
					t.Errorf("%q: %v, want %q", given, err, want)
				}
			}
		})
	}
}
