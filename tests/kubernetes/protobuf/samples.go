package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	apps "k8s.io/api/apps/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// sample is the body of one response in both formats.
type sample struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Form is "list" or "watch".
	Form string `json:"form"`
	// Release is the minor version of the server, or 0 for that of these types.
	Release  int    `json:"release"`
	Protobuf []byte `json:"protobuf"`
	JSON     []byte `json:"json"`
}

type message interface {
	runtime.Object
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// densities has, for each object of a kind, the share of its fields that are filled.
var densities = []float64{1, 1, 1, 0.9, 0.9, 0.7, 0.7, 0.7, 0.5, 0.5, 0.5, 0.2, 0}

func printSamples(kinds []kind) {
	out, filler := json.NewEncoder(os.Stdout), newFiller()
	module := must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/api").Output())
	releases := must(filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), "testdata", "v1.*")))
	for _, kind := range kinds {
		apiVersion := kind.GroupVersion().String()
		watch := sample{APIVersion: apiVersion, Kind: kind.Kind, Form: "watch"}
		list := reflect.New(kind.list)
		items := list.Elem().FieldByName("Items")
		for _, density := range densities {
			object := stored(filler.object(kind.object, density))
			items.Set(reflect.Append(items, reflect.ValueOf(object).Elem()))
			object.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind)
			watch.addEvent(encode(object), must(json.Marshal(object)))
		}
		check(out.Encode(watch))

		page := list.Interface().(runtime.Object)
		page.GetObjectKind().SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		filler.density = 0.8
		filler.fill(list.Elem().FieldByName("ListMeta"))
		check(out.Encode(sample{apiVersion, kind.Kind, "list", 0, encode(page), must(json.Marshal(page))}))

		for _, folder := range releases {
			if older, exists := fixture(kind, folder); exists {
				check(out.Encode(older))
			}
		}
	}
}

// stored is an object as a server reads it back from etcd, where an empty list and none are the same.
func stored(object message) message {
	read := reflect.New(reflect.TypeOf(object).Elem()).Interface().(message)
	check(read.Unmarshal(must(object.Marshal())))
	if set, isSet := read.(*apps.StatefulSet); isSet {
		// The server's conversion from its internal type does this.
		for i := range set.Spec.VolumeClaimTemplates {
			set.Spec.VolumeClaimTemplates[i].TypeMeta = meta.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
		}
	}
	return read
}

func encode(object runtime.Object) []byte {
	return must(runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), object))
}

func (s *sample) addEvent(inProtobuf, inJSON []byte) {
	event := meta.WatchEvent{Type: "ADDED", Object: runtime.RawExtension{Raw: inProtobuf}}
	var frame bytes.Buffer
	must(protobuf.LengthDelimitedFramer.NewFrameWriter(&frame).Write(must(event.Marshal())))
	s.Protobuf = append(s.Protobuf, frame.Bytes()...)
	event.Object.Raw = inJSON
	s.JSON = append(append(s.JSON, must(json.Marshal(event))...), '\n')
}

// fixture is the object with every field set that an older release wrote in both formats, as the
// module k8s.io/api keeps it for its own tests of compatibility.
func fixture(kind kind, folder string) (sample, bool) {
	group := kind.Group
	if group == "" {
		group = "core"
	}
	path := filepath.Join(folder, group+"."+kind.Version+"."+kind.Kind)
	inProtobuf, err := os.ReadFile(path + ".pb")
	// The fixture of a StatefulSet has not been through a server's conversion.
	if os.IsNotExist(err) || kind.Kind == "StatefulSet" {
		return sample{}, false
	}
	check(err)
	release := must(strconv.Atoi(strings.Split(filepath.Base(folder), ".")[1]))
	older := sample{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Form: "watch", Release: release}
	older.addEvent(inProtobuf, must(os.ReadFile(path+".json")))
	return older, true
}
