// Command schemas prints src/testing/schema/built_in.json: the schemas of the in-process server's
// built-in kinds, one field a line.
//
// How lists and maps merge comes from Kubernetes' OpenAPI documents. Which empty values a server
// leaves out is not in those, so it comes from the Go types.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	apps "k8s.io/api/apps/v1"
	autoscaling "k8s.io/api/autoscaling/v2"
	batch "k8s.io/api/batch/v1"
	coordination "k8s.io/api/coordination/v1"
	core "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	events "k8s.io/api/events/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	rbac "k8s.io/api/rbac/v1"
	storage "k8s.io/api/storage/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// These are the kinds of src/testing/kinds.rs, where a test checks that none is missing.
var kinds = []any{
	core.ConfigMap{}, core.Endpoints{}, core.Event{}, core.LimitRange{}, core.Namespace{}, core.Node{},
	core.PersistentVolume{}, core.PersistentVolumeClaim{}, core.Pod{}, core.ResourceQuota{},
	core.Secret{}, core.Service{}, core.ServiceAccount{},
	apps.DaemonSet{}, apps.Deployment{}, apps.ReplicaSet{}, apps.StatefulSet{},
	autoscaling.HorizontalPodAutoscaler{}, batch.CronJob{}, batch.Job{},
	networking.Ingress{}, networking.NetworkPolicy{}, policy.PodDisruptionBudget{},
	rbac.ClusterRole{}, rbac.ClusterRoleBinding{}, rbac.Role{}, rbac.RoleBinding{},
	storage.StorageClass{}, apiextensions.CustomResourceDefinition{}, coordination.Lease{},
	discovery.EndpointSlice{}, events.Event{},
}

const mapType = "x-kubernetes-map-type"

var mergeRules = []string{
	mapType, "x-kubernetes-list-type", "x-kubernetes-list-map-keys",
	"x-kubernetes-patch-strategy", "x-kubernetes-patch-merge-key",
}

type schema map[string]any

type definition struct {
	MapType    string            `json:"x-kubernetes-map-type"`
	Properties map[string]schema `json:"properties"`
}

type generator struct {
	published map[string]definition
	table     map[string]definition
}

func main() {
	g := generator{published: readOpenAPI(), table: map[string]definition{}}
	for _, kind := range kinds {
		g.describe(reflect.TypeOf(kind))
	}
	var types []string
	for _, name := range slices.Sorted(maps.Keys(g.table)) {
		entry, head := g.table[name], `"type":"object"`
		if entry.MapType != "" {
			head += fmt.Sprintf(",%q:%q", mapType, entry.MapType)
		}
		var fields []string
		for _, field := range slices.Sorted(maps.Keys(entry.Properties)) {
			fields = append(fields, fmt.Sprintf(" %q:%s", field, must(json.Marshal(entry.Properties[field]))))
		}
		types = append(types, fmt.Sprintf("%q:{%s,\"properties\":{\n%s\n}}", name, head, strings.Join(fields, ",\n")))
	}
	fmt.Printf("{\n%s\n}\n", strings.Join(types, ",\n"))
}

func readOpenAPI() map[string]definition {
	module := must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/kubernetes").Output())
	pattern := filepath.Join(strings.TrimSpace(string(module)), "api/openapi-spec/v3/*.json")
	all := map[string]definition{}
	for _, file := range must(filepath.Glob(pattern)) {
		var document struct {
			Components struct{ Schemas map[string]definition }
		}
		if err := json.Unmarshal(must(os.ReadFile(file)), &document); err != nil {
			log.Fatalf("%s: %v", file, err)
		}
		maps.Copy(all, document.Components.Schemas)
	}
	return all
}

func (g generator) describe(t reflect.Type) schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if hasOwnEncoding(t) {
		switch t.Name() {
		case "Time", "MicroTime", "Duration":
			return schema{"type": "string"}
		case "Quantity":
			return schema{"x-kubernetes-int-or-string": true, "format": "quantity"}
		case "IntOrString":
			return schema{"x-kubernetes-int-or-string": true}
		}
		return schema{"x-kubernetes-preserve-unknown-fields": true}
	}
	switch t.Kind() {
	case reflect.String:
		return schema{"type": "string"}
	case reflect.Bool:
		return schema{"type": "boolean"}
	case reflect.Int32, reflect.Int64:
		return schema{"type": "integer"}
	case reflect.Float64:
		return schema{"type": "number"}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return schema{"type": "string", "format": "byte"}
		}
		return schema{"type": "array", "items": g.describe(t.Elem())}
	case reflect.Map:
		value := g.describe(t.Elem())
		value["x-go-zero"] = zero(t.Elem())
		return schema{"type": "object", "additionalProperties": value}
	case reflect.Struct:
		return schema{"$ref": g.define(t)}
	}
	log.Fatalf("no schema for %v", t)
	return nil
}

// define adds a struct to the table, and returns its name there, such as core.v1.PodSpec.
func (g generator) define(t reflect.Type) string {
	folders := strings.Split(t.PkgPath(), "/")
	name := strings.Join(append(folders[len(folders)-2:], t.Name()), ".")
	if _, isKnown := g.table[name]; isKnown {
		return name
	}
	model := reflect.New(t).Interface().(interface{ OpenAPIModelName() string }).OpenAPIModelName()
	published, isPublished := g.published[model]
	if !isPublished {
		log.Fatalf("the OpenAPI documents lack %s", model)
	}
	g.table[name] = definition{MapType: published.MapType, Properties: map[string]schema{}}
	g.addFields(t, published, g.table[name])
	return name
}

func (g generator) addFields(t reflect.Type, published, entry definition) {
	for i := range t.NumField() {
		field := t.Field(i)
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			g.addFields(field.Type, published, entry)
		}
		if name == "" || name == "-" {
			continue
		}
		described := g.describe(field.Type)
		for _, rule := range mergeRules {
			if value, isSet := published.Properties[name][rule]; isSet {
				described[rule] = value
			}
		}
		switch value := published.Properties[name]["default"].(type) {
		case string, float64, bool:
			described["default"] = value
		}
		switch kind := field.Type.Kind(); {
		case strings.Contains(options, "omitzero"):
		case kind == reflect.Struct || !strings.Contains(options, "omitempty"):
			described["x-go-zero"] = zero(field.Type)
		case kind != reflect.Pointer:
			described["x-go-omit-empty"] = true
		}
		entry.Properties[name] = described
	}
}

// zero is what a server writes for a value that it was not given. The fields of a struct each have
// their own.
func zero(t reflect.Type) any {
	if t.Kind() == reflect.Struct && !hasOwnEncoding(t) {
		return schema{}
	}
	return json.RawMessage(must(json.Marshal(reflect.Zero(t).Interface())))
}

func hasOwnEncoding(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]())
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
