package main

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// everyKind gives an object for the metadata of each kind that the server can watch.
func everyKind(config *rest.Config) (objects []client.Object, err error) {
	finder, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	lists, err := finder.ServerPreferredResources()
	for _, list := range lists {
		for _, kind := range list.APIResources {
			if slices.Contains(kind.Verbs, "watch") && !strings.HasPrefix(list.GroupVersion, "events.k8s.io/") {
				types := metav1.TypeMeta{APIVersion: list.GroupVersion, Kind: kind.Kind}
				objects = append(objects, &metav1.PartialObjectMetadata{TypeMeta: types})
			}
		}
	}
	return objects, err
}

// countEveryKind counts the objects of the workload's kinds.
func (s *session) countEveryKind() error {
	for _, object := range s.everyKind {
		if kind := object.GetObjectKind().GroupVersionKind(); strings.HasSuffix(kind.Group, ".example.com") {
			var list metav1.PartialObjectMetadataList
			list.SetGroupVersionKind(kind)
			if err := s.held.List(s.ctx, &list); err != nil {
				return err
			}
			s.figures["objects"] += float64(len(list.Items))
		}
	}
	return nil
}

// counting is a transport that counts the requests that it sends.
type counting struct {
	next     http.RoundTripper
	requests *atomic.Int64
}

func (c counting) RoundTrip(request *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.next.RoundTrip(request)
}
