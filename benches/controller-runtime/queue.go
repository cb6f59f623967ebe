package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// queueJob is the benchmark's QueueJob (compare/protocol.rs).
type queueJob struct {
	Scenario     string
	Objects      int64
	Probes       int
	Concurrency  int
	Milliseconds int64
}

// work is a reconciler that notes how long each probe waited.
type work struct {
	queueJob
	held cache.Cache
	// Reconciles of the scenario "Keys" wait until barrier is closed.
	barrier         chan struct{}
	events, started atomic.Int64
	lock            sync.Mutex
	waits           []float64
}

func (w *work) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var object corev1.ConfigMap
	if err := w.held.Get(ctx, request.NamespacedName, &object); err != nil {
		return reconcile.Result{}, err
	}
	if written, err := strconv.ParseInt(object.Data["written"], 10, 64); err == nil {
		w.lock.Lock()
		w.waits = append(w.waits, time.Since(time.UnixMicro(written)).Seconds())
		w.lock.Unlock()
	}
	w.started.Add(1)
	if w.Scenario == "Keys" {
		<-w.barrier
	} else {
		time.Sleep(time.Duration(w.Milliseconds) * time.Millisecond)
	}
	return reconcile.Result{}, nil
}

// control starts a controller with the default queue, which gives the first list a low priority.
func (w *work) control(ctx context.Context) error {
	options := controller.Options{Reconciler: w, MaxConcurrentReconciles: w.Concurrency}
	started, err := controller.NewUnmanaged("queue", options)
	if err != nil {
		return err
	}
	count := predicate.NewTypedPredicateFuncs(func(*corev1.ConfigMap) bool {
		w.events.Add(1)
		return true
	})
	enqueue := &handler.TypedEnqueueRequestForObject[*corev1.ConfigMap]{}
	if err := started.Watch(source.Kind(w.held, &corev1.ConfigMap{}, enqueue, count)); err != nil {
		return err
	}
	go runController(ctx, started)
	return nil
}

func runController(ctx context.Context, started controller.Controller) {
	fmt.Fprintln(os.Stderr, "the controller ended:", started.Start(ctx))
	os.Exit(1)
}

func (w *work) sortedWaits() []float64 {
	w.lock.Lock()
	defer w.lock.Unlock()
	return slices.Sorted(slices.Values(w.waits))
}

func waitUntil(done func() bool) {
	for !done() {
		time.Sleep(20 * time.Millisecond)
	}
}

// contendInQueue carries out the commands of the section "queue".
func contendInQueue(config *rest.Config, job queueJob) error {
	ctx := context.Background()
	w := &work{queueJob: job, barrier: make(chan struct{})}
	return converse(func(command string) (answer figures, err error) {
		answer = figures{"pid": float64(os.Getpid())}
		cpu := cpuSeconds()
		if command == "sync" || command == "work" {
			if w.held, err = start(ctx, config, cache.Options{}, "configmaps"); err != nil {
				return nil, err
			}
		}
		switch command {
		case "hello", "sync":
		case "work", "enqueue":
			if err := w.control(ctx); err != nil {
				return nil, err
			}
			waitUntil(func() bool {
				return w.started.Load() > 0 && (command == "work" || w.events.Load() >= w.Objects)
			})
		case "catch_up":
			waitUntil(func() bool { return w.events.Load() > w.Objects })
		case "waits":
			waitUntil(func() bool { return len(w.sortedWaits()) >= w.Probes })
			waits := w.sortedWaits()
			rank := func(percent int) float64 { return waits[(len(waits)*percent+99)/100-1] }
			answer["wait_p50"], answer["wait_p99"] = rank(50), rank(99)
		case "drain":
			close(w.barrier)
			waitUntil(func() bool { return w.started.Load() >= w.Objects })
		default:
			return nil, fmt.Errorf("unknown command %q", command)
		}
		if job.Scenario == "Keys" {
			// The queue takes keys in through a buffer, and that work must count too.
			waitUntilIdle()
			answer["cpu"] = cpuSeconds() - cpu
			answer["heap"] = liveHeap()
		}
		answer["reconciled"] = float64(w.started.Load())
		return answer, nil
	})
}

func waitUntilIdle() {
	const window = 60 * time.Millisecond
	for {
		before := cpuSeconds()
		time.Sleep(window)
		if cpuSeconds()-before < 0.05*window.Seconds() {
			return
		}
	}
}
