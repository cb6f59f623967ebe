// Command protobuf serves the cache's reader of protobuf.
//
//	protobuf table    prints src/transport/protobuf/table.rs, the fields of the built-in kinds
//	protobuf samples  prints responses in both protobuf and JSON, for the test of that table
package main

import (
	"cmp"
	"log"
	"os"
	"reflect"
	"slices"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	apiregistration "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
)

// oldest is the minor version of the oldest server that the table is made for.
const oldest = 29

type kind struct {
	schema.GroupVersionKind
	object, list reflect.Type
}

func main() {
	switch strings.Join(os.Args[1:], " ") {
	case "table":
		printTable(kinds())
	case "samples":
		printSamples(kinds())
	default:
		log.Fatal("usage: protobuf table|samples")
	}
}

// kinds are those that can be listed. Alpha versions are left out, because the next release may give
// their field numbers another meaning, which a reader cannot notice.
func kinds() []kind {
	check(apiextensions.AddToScheme(scheme.Scheme))
	check(apiregistration.AddToScheme(scheme.Scheme))
	check(meta.AddMetaToScheme(scheme.Scheme))
	known := scheme.Scheme.AllKnownTypes()
	var all []kind
	for name, object := range known {
		list, hasList := known[name.GroupVersion().WithKind(name.Kind+"List")]
		value := reflect.New(object).Interface()
		_, hasMetadata := value.(meta.Object)
		if hasList && hasMetadata && !strings.Contains(name.Version, "alpha") && isServed(value) {
			all = append(all, kind{name, object, list})
		}
	}
	slices.SortFunc(all, func(a, b kind) int { return cmp.Compare(a.String(), b.String()) })
	return all
}

func isServed(object any) bool {
	beta, isBeta := object.(interface{ APILifecycleRemoved() (int, int) })
	if !isBeta {
		return true
	}
	_, removedIn := beta.APILifecycleRemoved()
	return removedIn > oldest
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
