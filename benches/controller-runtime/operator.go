package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// operatorJob is the benchmark's OperatorJob (compare/protocol.rs).
type operatorJob struct {
	Children int
}

// operator reads a parent's Secret and children, and notes the version of the Secret.
type operator struct {
	operatorJob
	parents, others client.Reader
	lock            sync.Mutex
	seen            map[string]string
	news            int
}

func (o *operator) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var parent corev1.ConfigMap
	var secret corev1.Secret
	get := func(from client.Reader, name string, into client.Object) {
		if err := from.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: name}, into); err != nil {
			fmt.Fprintln(os.Stderr, "a reconcile failed:", err)
			os.Exit(1)
		}
	}
	get(o.parents, request.Name, &parent)
	get(o.others, parent.Data["secret"], &secret)
	for number := range o.Children {
		get(o.others, fmt.Sprintf("%s-%d", parent.Name, number), &corev1.ServiceAccount{})
	}
	o.lock.Lock()
	defer o.lock.Unlock()
	if o.seen[parent.Name] != secret.ResourceVersion {
		o.seen[parent.Name] = secret.ResourceVersion
		o.news++
	}
	return reconcile.Result{}, nil
}

func (o *operator) progress() (parents, news int) {
	o.lock.Lock()
	defer o.lock.Unlock()
	return len(o.seen), o.news
}

func metadataOf(kind string) client.Object {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
}

// parentsOf finds the parent that owns a child, or that reads a Secret.
func parentsOf(_ context.Context, object client.Object) []reconcile.Request {
	key := client.ObjectKeyFromObject(object)
	if owner := metav1.GetControllerOf(object); owner != nil {
		key.Name = owner.Name
	}
	if !strings.HasPrefix(key.Name, "parent-") {
		return nil
	}
	return []reconcile.Request{{NamespacedName: key}}
}

// operate starts the controller. Tuned, it caches only metadata beside the parents, and gets the rest live.
func (o *operator) operate(ctx context.Context, config *rest.Config, j job) error {
	options, err := j.options()
	if err != nil {
		return err
	}
	selector, err := labels.Parse("few")
	if err != nil {
		return err
	}
	options.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Label: selector}}
	kinds := []client.Object{&corev1.ConfigMap{}, &corev1.Secret{}, &corev1.ServiceAccount{}}
	if j.isTuned() {
		kinds[1], kinds[2] = metadataOf("Secret"), metadataOf("ServiceAccount")
	}
	held, err := startWith(ctx, config, options, kinds)
	if err != nil {
		return err
	}
	o.parents, o.others = held, held
	if j.isTuned() {
		if o.others, err = client.New(config, client.Options{}); err != nil {
			return err
		}
	}
	started, err := controller.NewUnmanaged("operator", controller.Options{Reconciler: o, MaxConcurrentReconciles: 16})
	if err != nil {
		return err
	}
	for _, kind := range kinds {
		if err := started.Watch(source.Kind(held, kind, handler.EnqueueRequestsFromMapFunc(parentsOf))); err != nil {
			return err
		}
	}
	go runController(ctx, started)
	return nil
}

// contendAsOperator carries out the commands of the section "operator".
func contendAsOperator(config *rest.Config, j job) error {
	o := &operator{operatorJob: *j.Operator, seen: map[string]string{}}
	control := taking(func(wanted int) error {
		if o.parents == nil {
			if err := o.operate(context.Background(), config, j); err != nil {
				return err
			}
		}
		waitUntil(func() bool { _, news := o.progress(); return news >= wanted })
		return nil
	})
	baseline := liveHeap()
	return converse(func(question json.RawMessage) (figures, error) {
		began, cpu := time.Now(), cpuSeconds()
		name, argument, err := splitCommand(question)
		if name == "control" {
			err = control(argument)
		} else if name != "hello" && name != "count" {
			err = fmt.Errorf("unknown command %s", question)
		}
		answer := figures{"pid": float64(os.Getpid()), "wall": time.Since(began).Seconds()}
		waitUntilIdle()
		parents, _ := o.progress()
		answer["objects"], answer["cpu"] = float64(parents), cpuSeconds()-cpu
		answer["heap"] = liveHeap() - baseline
		return answer, err
	})
}
