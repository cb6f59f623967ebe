package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// job is the part of the benchmark's Job (compare/protocol.rs) that this contender needs.
type job struct {
	Contender  string
	Kubeconfig string
	Kind       string
	Namespaces []string
	Elsewhere  *string
	Queue      *queueJob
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
	if j.Contender == "controller-runtime-tuned" {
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
	options, err := j.options()
	if err != nil {
		return err
	}
	ctx := context.Background()
	var held cache.Cache
	var objects int
	count := func(object client.Object) error {
		if object.GetNamespace() != "kube-system" {
			objects++
		}
		return nil
	}
	commands := map[string]func() error{
		"hello": func() error { return nil },
		"sync": func() (err error) {
			held, err = start(ctx, config, options, j.Kind)
			return err
		},
		"count": func() error { return each(ctx, held, j.Kind, count, client.UnsafeDisableDeepCopy) },
		"scan":  func() error { return each(ctx, held, j.Kind, count) },
		"read": func() error {
			return each(ctx, held, j.Kind, func(object client.Object) error {
				return held.Get(ctx, client.ObjectKeyFromObject(object), kinds[j.Kind].object())
			}, client.UnsafeDisableDeepCopy)
		},
	}

	baseline := liveHeap()
	return converse(func(name string) (figures, error) {
		command, known := commands[name]
		if !known {
			return nil, fmt.Errorf("unknown command %q", name)
		}
		objects = 0
		cpu, began := cpuSeconds(), time.Now()
		if err := command(); err != nil {
			return nil, err
		}
		// Read before liveHeap, whose forced collections are not the cache's cost.
		cost := figures{"wall": time.Since(began).Seconds(), "cpu": cpuSeconds() - cpu}
		cost["heap"] = liveHeap() - baseline
		cost["objects"] = float64(objects)
		cost["tasks"] = float64(runtime.NumGoroutine())
		cost["pid"] = float64(os.Getpid())
		return cost, nil
	})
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
