package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// rule, coverage and configFile are the part of kube-cache's config file that cache.Options can
// express. Each key is carried over to the option of the same meaning, with no resolving here.
type rule struct {
	Labels *string
	Fields *string
	Strip  *[]string
}

type coverage struct {
	Namespaces      map[string]rule
	OtherNamespaces *rule
}

type configFile struct {
	coverage
	Defaults rule
	Kinds    map[string]struct {
		rule
		coverage
	}
}

func (r rule) config() (config cache.Config, err error) {
	if r.Labels != nil {
		if config.LabelSelector, err = labels.Parse(*r.Labels); err != nil {
			return config, err
		}
		if config.LabelSelector.Empty() {
			config.LabelSelector = labels.Everything()
		}
	}
	if r.Fields != nil {
		if config.FieldSelector, err = fields.ParseSelector(*r.Fields); err != nil {
			return config, err
		}
	}
	if r.Strip != nil {
		config.Transform, err = stripAnnotations(*r.Strip)
	}
	return config, err
}

func stripAnnotations(pointers []string) (func(any) (any, error), error) {
	var keys []string
	for _, pointer := range pointers {
		key, isAnnotation := strings.CutPrefix(pointer, "/metadata/annotations/")
		if !isAnnotation {
			return nil, fmt.Errorf("only annotations can be stripped, not %q", pointer)
		}
		keys = append(keys, key)
	}
	return func(object any) (any, error) {
		for _, key := range keys {
			delete(object.(client.Object).GetAnnotations(), key)
		}
		return object, nil
	}, nil
}

// configs is nil where the level covers nothing itself, since an empty map means all namespaces.
func (c coverage) configs() (map[string]cache.Config, error) {
	rules := map[string]rule{}
	maps.Copy(rules, c.Namespaces)
	if c.OtherNamespaces != nil {
		rules[cache.AllNamespaces] = *c.OtherNamespaces
	}
	if len(rules) == 0 {
		return nil, nil
	}
	configs := map[string]cache.Config{}
	for namespace, rule := range rules {
		config, err := rule.config()
		if err != nil {
			return nil, err
		}
		configs[namespace] = config
	}
	return configs, nil
}

func (f configFile) options() (options cache.Options, err error) {
	defaults, err := f.Defaults.config()
	if err != nil {
		return options, err
	}
	options.DefaultLabelSelector = defaults.LabelSelector
	options.DefaultFieldSelector = defaults.FieldSelector
	options.DefaultTransform = defaults.Transform
	if options.DefaultNamespaces, err = f.configs(); err != nil {
		return options, err
	}
	options.ByObject = map[client.Object]cache.ByObject{}
	for name, settings := range f.Kinds {
		kind, known := kinds[name]
		if !known {
			return options, fmt.Errorf("unknown kind %q", name)
		}
		own, err := settings.config()
		if err != nil {
			return options, err
		}
		namespaces, err := settings.configs()
		if err != nil {
			return options, err
		}
		// People leave a kind with no settings out of ByObject, and that takes another code path.
		if settings.rule != (rule{}) || namespaces != nil {
			options.ByObject[kind.object()] = cache.ByObject{
				Label: own.LabelSelector, Field: own.FieldSelector, Transform: own.Transform, Namespaces: namespaces,
			}
		}
	}
	return options, nil
}

// reportHoldings answers each config with what a cache so configured holds: a sorted line for each
// object, with its kind, namespace, name and annotation keys.
func reportHoldings(kubeconfig string) error {
	config, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	return converse(func(file configFile) ([]string, error) {
		options, err := file.options()
		if err != nil {
			return nil, err
		}
		ctx, stop := context.WithTimeout(context.Background(), time.Minute)
		defer stop()
		names := slices.Sorted(maps.Keys(file.Kinds))
		held, err := start(ctx, config, options, names...)
		if err != nil {
			return nil, err
		}
		lines := []string{}
		for _, name := range names {
			err := each(ctx, held, name, func(object client.Object) error {
				keys := strings.Join(slices.Sorted(maps.Keys(object.GetAnnotations())), ",")
				lines = append(lines, fmt.Sprintf("%s %s/%s [%s]", name, object.GetNamespace(), object.GetName(), keys))
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
		slices.Sort(lines)
		return lines, nil
	})
}
