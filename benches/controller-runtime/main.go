// Command controller-runtime runs controller-runtime's cache for the benchmark and for the
// differential test. Both talk to it in lines of JSON, on standard input and output.
//
//	controller-runtime contender JOB
//	controller-runtime holdings KUBECONFIG
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

func main() {
	log.SetLogger(logr.Discard())
	err := errors.New("usage: controller-runtime contender JOB | holdings KUBECONFIG")
	if len(os.Args) == 3 {
		switch os.Args[1] {
		case "contender":
			err = contend(os.Args[2])
		case "holdings":
			err = reportHoldings(os.Args[2])
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// converse answers each line of standard input until it ends.
func converse[Question, Answer any](answer func(Question) (Answer, error)) error {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	in.DisallowUnknownFields()
	for {
		var question Question
		if err := in.Decode(&question); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		reply, err := answer(question)
		if err != nil {
			return err
		}
		if err := out.Encode(reply); err != nil {
			return err
		}
	}
}

// connect reads this one file, and never falls back on an ambient configuration.
func connect(kubeconfig string) (*rest.Config, error) {
	file, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	// No rate limit, as with controller-runtime's own GetConfig.
	config.QPS = -1
	// kube asks for no gzip, so this side should not pay for it either.
	config.DisableCompression = true
	return config, nil
}

type kind struct {
	object func() client.Object
	list   func() client.ObjectList
}

func kindOf[O, L any, PO interface {
	*O
	client.Object
}, PL interface {
	*L
	client.ObjectList
}]() kind {
	return kind{
		object: func() client.Object { return PO(new(O)) },
		list:   func() client.ObjectList { return PL(new(L)) },
	}
}

var kinds = map[string]kind{
	"configmaps": kindOf[corev1.ConfigMap, corev1.ConfigMapList](),
	"nodes":      kindOf[corev1.Node, corev1.NodeList](),
	"pods":       kindOf[corev1.Pod, corev1.PodList](),
	"secrets":    kindOf[corev1.Secret, corev1.SecretList](),
	"widgets":    kindOf[Widget, WidgetList](),
}

// start runs a cache until ctx ends, and returns once it has synced the named kinds.
func start(ctx context.Context, config *rest.Config, options cache.Options, names ...string) (cache.Cache, error) {
	var objects []client.Object
	for _, name := range names {
		kind, known := kinds[name]
		if !known {
			return nil, fmt.Errorf("unknown kind %q", name)
		}
		objects = append(objects, kind.object())
	}
	return startWith(ctx, config, options, objects)
}

// startWith is start for the kinds of these objects.
func startWith(ctx context.Context, config *rest.Config, options cache.Options, objects []client.Object) (cache.Cache, error) {
	options.Scheme = runtime.NewScheme()
	if err := corev1.AddToScheme(options.Scheme); err != nil {
		return nil, err
	}
	addWidget(options.Scheme)
	started, err := cache.New(config, options)
	if err != nil {
		return nil, err
	}
	var informers []cache.Informer
	for _, object := range objects {
		informer, err := started.GetInformer(ctx, object)
		if err != nil {
			return nil, err
		}
		informers = append(informers, informer)
	}
	ctx, fail := context.WithCancelCause(ctx)
	go func() { fail(started.Start(ctx)) }()
	// WaitForCacheSync alone looks only every 100 ms, which would be charged to the cache.
	for _, informer := range informers {
		select {
		case <-informer.HasSyncedChecker().Done():
		case <-ctx.Done():
		}
	}
	if !started.WaitForCacheSync(ctx) {
		return nil, fmt.Errorf("the cache did not sync: %w", context.Cause(ctx))
	}
	return started, nil
}

// each lists a kind from the cache and visits the objects.
func each(ctx context.Context, from cache.Cache, name string, visit func(client.Object) error, options ...client.ListOption) error {
	list := kinds[name].list()
	if err := from.List(ctx, list, options...); err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error { return visit(item.(client.Object)) })
}
