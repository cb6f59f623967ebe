package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// job is the part of the benchmark's Job (compare/protocol.rs) that this contender needs.
type job struct {
	Contender      string
	Kubeconfig     string
	Kind           string
	Namespaces     []string
	Elsewhere      *string
	Widgets        bool
	Queue          *queueJob
	Operator       *operatorJob
	CountsRequests bool `json:"counts_requests"`
}

func (j job) isTuned() bool {
	return j.Contender == "controller-runtime-tuned"
}

func (j job) options() (cache.Options, error) {
	options := cache.Options{DefaultNamespaces: map[string]cache.Config{}}
	for _, namespace := range j.Namespaces {
		options.DefaultNamespaces[namespace] = cache.Config{}
	}
	if j.Elsewhere != nil {
		selector, err := labels.Parse(*j.Elsewhere)
		if err != nil {
			return options, err
		}
		options.DefaultNamespaces[cache.AllNamespaces] = cache.Config{LabelSelector: selector}
	}
	if j.isTuned() {
		options.DefaultTransform = cache.TransformStripManagedFields()
		options.DefaultUnsafeDisableDeepCopy = ptr.To(true)
	}
	return options, nil
}

type figures = map[string]float64

// contend carries out the benchmark's commands, and answers each with what it cost.
func contend(argument string) error {
	var j job
	if err := json.Unmarshal([]byte(argument), &j); err != nil {
		return err
	}
	config, err := connect(j.Kubeconfig)
	if err != nil {
		return err
	}
	if j.Queue != nil {
		return contendInQueue(config, *j.Queue)
	}
	if j.Operator != nil {
		return contendAsOperator(config, j)
	}
	options, err := j.options()
	if err != nil {
		return err
	}
	var requests atomic.Int64
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counting{next, &requests} })
	s := session{ctx: context.Background(), job: j}
	nothing := func(json.RawMessage) error { return nil }
	commands := map[string]func(json.RawMessage) error{
		"hello": nothing, "rest": nothing, "health": nothing, "pass": nothing,
		"sync": func(json.RawMessage) (err error) {
			names := []string{j.Kind}
			if j.Widgets {
				names = append(names, "widgets")
			}
			s.held, err = start(s.ctx, config, options, names...)
			return err
		},
		"sync_kinds": taking(func(count int) (err error) {
			s.kinds = count
			s.held, err = startWith(s.ctx, config, options, numberedKinds(count))
			return err
		}),
		"sync_every_kind": func(json.RawMessage) (err error) {
			if s.everyKind, err = everyKind(config); err == nil {
				s.held, err = startWith(s.ctx, config, options, s.everyKind)
			}
			return err
		},
		"count":          func(json.RawMessage) error { return s.count() },
		"scan":           func(json.RawMessage) error { return s.held.List(s.ctx, kinds[j.Kind].list()) },
		"read":           func(json.RawMessage) error { return s.readEach() },
		"rescan":         taking(s.rescan),
		"second":         taking(s.second),
		"time_reads":     taking(s.timeReads),
		"time_busy_gets": taking(s.timeBusyGets),
	}

	baseline, cpu := liveHeap(), cpuSeconds()
	return converse(func(question json.RawMessage) (figures, error) {
		name, argument, err := splitCommand(question)
		command, known := commands[name]
		if err != nil || !known {
			return nil, fmt.Errorf("unknown command %s", question)
		}
		s.figures = figures{"pid": float64(os.Getpid())}
		began := time.Now()
		if err := command(argument); err != nil {
			return nil, err
		}
		// CPU counts from the last answer on, since a change may come just before its command.
		s.figures["wall"], s.figures["cpu"] = time.Since(began).Seconds(), cpuSeconds()-cpu
		if name != "rescan" && name != "second" {
			s.figures["heap"] = liveHeap() - baseline
		}
		if j.CountsRequests {
			s.figures["requests"] = float64(requests.Swap(0))
		}
		s.figures["tasks"] = float64(runtime.NumGoroutine())
		// Read after liveHeap, whose forced collections are not the cache's cost.
		cpu = cpuSeconds()
		return s.figures, nil
	})
}

// session is a cache, and the figures of the command that is being carried out.
type session struct {
	ctx       context.Context
	job       job
	held      cache.Cache
	kinds     int
	everyKind []client.Object
	figures   figures
}

// splitCommand reads a command, which is its name or an object with that as its only key.
func splitCommand(command json.RawMessage) (name string, argument json.RawMessage, err error) {
	var named map[string]json.RawMessage
	if json.Unmarshal(command, &named) == nil {
		for name, argument := range named {
			return name, argument, nil
		}
	}
	err = json.Unmarshal(command, &name)
	return name, nil, err
}

func taking[Argument any](command func(Argument) error) func(json.RawMessage) error {
	return func(text json.RawMessage) error {
		var argument Argument
		if err := json.Unmarshal(text, &argument); err != nil {
			return err
		}
		return command(argument)
	}
}

func numberedKinds(count int) (objects []client.Object) {
	for number := range count {
		object := &unstructured.Unstructured{}
		object.SetAPIVersion(fmt.Sprintf("g%d.example.com/v1", number))
		object.SetKind("Widget")
		objects = append(objects, object)
	}
	return objects
}

func (s *session) count() error {
	if s.everyKind != nil {
		return s.countEveryKind()
	}
	if s.kinds == 0 {
		return each(s.ctx, s.held, s.job.Kind, func(object client.Object) error {
			if object.GetNamespace() != "kube-system" {
				s.figures["objects"]++
			}
			return nil
		}, client.UnsafeDisableDeepCopy)
	}
	for _, kind := range numberedKinds(s.kinds) {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind.GetObjectKind().GroupVersionKind())
		if err := s.held.List(s.ctx, &list); err != nil {
			return err
		}
		s.figures["objects"] += float64(len(list.Items))
	}
	return nil
}

func liveHeap() float64 {
	// The second collection empties what the first left in each sync.Pool.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
