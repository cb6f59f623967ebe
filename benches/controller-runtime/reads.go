package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The benchmark's Written and Second (compare/protocol.rs).
type (
	written struct{ Namespace, Name, Version string }
	second  struct {
		Pods, Widgets []written
		Requeued      [][2]string
	}
)

const perNamespace = 100

func (s *session) readEach() error {
	return each(s.ctx, s.held, s.job.Kind, func(object client.Object) error {
		return s.held.Get(s.ctx, client.ObjectKeyFromObject(object), kinds[s.job.Kind].object())
	}, client.UnsafeDisableDeepCopy)
}

// waitFor returns an object once the cache has it at the version that was written.
func (s *session) waitFor(kind string, w written) (client.Object, error) {
	for object := kinds[kind].object(); ; time.Sleep(time.Millisecond) {
		err := s.held.Get(s.ctx, client.ObjectKey{Namespace: w.Namespace, Name: w.Name}, object)
		if err != nil || object.GetResourceVersion() == w.Version {
			return object, err
		}
	}
}

func (s *session) rescan(w written) error {
	if _, err := s.waitFor(s.job.Kind, w); err != nil {
		return err
	}
	began := time.Now()
	err := s.held.List(s.ctx, kinds[s.job.Kind].list())
	s.figures["list"] = time.Since(began).Seconds()
	return err
}

// mapper searches all Widgets for an app.
func (s *session) mapper(app string) error {
	var widgets WidgetList
	err := s.held.List(s.ctx, &widgets)
	for i := range widgets.Items {
		if widgets.Items[i].Spec.App == app {
			s.figures["mapped"]++
		}
	}
	return err
}

func (s *session) second(now second) error {
	for _, w := range now.Widgets {
		if _, err := s.waitFor("widgets", w); err != nil {
			return err
		}
	}
	for _, w := range now.Pods {
		pod, err := s.waitFor("pods", w)
		if err != nil {
			return err
		}
		if err := s.mapper(pod.GetLabels()["app"]); err != nil {
			return err
		}
	}
	for _, key := range now.Requeued {
		if err := s.held.Get(s.ctx, client.ObjectKey{Namespace: key[0], Name: key[1]}, &corev1.Pod{}); err != nil {
			return err
		}
	}
	return nil
}

// repeat records the mean time of one of the `reads` that each call of read makes.
func (s *session) repeat(figure string, span time.Duration, reads int, read func() error) error {
	began, calls := time.Now(), 0
	for ; time.Since(began) < span; calls++ {
		if err := read(); err != nil {
			return err
		}
	}
	s.figures[figure] = time.Since(began).Seconds() / float64(calls*reads)
	return nil
}

// sortedPods gives all Pods in the generator's order.
func (s *session) sortedPods(count int) ([]corev1.Pod, error) {
	var pods corev1.PodList
	if err := s.held.List(s.ctx, &pods); err != nil || len(pods.Items) != count {
		return nil, errors.Join(err, errors.New("some Pods are missing"))
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int {
		return strings.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name)
	})
	return pods.Items, nil
}

func (s *session) getEach(pods []corev1.Pod) func() error {
	return func() error {
		var pod corev1.Pod
		for i := range pods {
			if err := s.held.Get(s.ctx, client.ObjectKeyFromObject(&pods[i]), &pod); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s *session) timeGets(pods []corev1.Pod, span time.Duration) error {
	err := s.repeat("get", span, perNamespace, s.getEach(pods[:perNamespace]))
	// A key is the two names, so there is nothing to build beforehand.
	s.figures["get_prebuilt"] = s.figures["get"]
	return err
}

func (s *session) timeReads(count int) error {
	const span, node = 200 * time.Millisecond, "spec.nodeName"
	pods, err := s.sortedPods(count)
	if err != nil {
		return err
	}
	list := func(option client.ListOption) func() error {
		return func() error {
			var found corev1.PodList
			if err := s.held.List(s.ctx, &found, option); err != nil || len(found.Items) > 0 {
				return err
			}
			return errors.New("a query finds nothing")
		}
	}
	first := &pods[0]
	return errors.Join(
		s.repeat("first_get", time.Millisecond, count, s.getEach(pods)),
		s.repeat("mapper", span, 1, func() error { return s.mapper(first.Labels["app"]) }),
		s.timeGets(pods, span),
		s.repeat("namespace", span, 1, list(client.InNamespace(first.Namespace))),
		s.repeat("label", span, 1, list(client.MatchingLabels{"app": first.Labels["app"]})),
		// It has no query by a field without an index.
		s.held.IndexField(s.ctx, &corev1.Pod{}, node, func(pod client.Object) []string {
			return []string{pod.(*corev1.Pod).Spec.NodeName}
		}),
		s.repeat("at", span, 1, list(client.MatchingFields{node: first.Spec.NodeName})),
	)
}

func (s *session) timeBusyGets(count int) error {
	pods, err := s.sortedPods(count)
	if err != nil {
		return err
	}
	return s.timeGets(pods, 400*time.Millisecond)
}
