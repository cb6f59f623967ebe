package main

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// settledIn has the fields that older servers write in another way when they are empty, with the
// first minor version that writes them as these types do. Protobuf does not show the difference.
// When the types move to a newer release, add each field whose `omitempty` or `omitzero` has changed,
// and each new list, map or pointer that has neither.
var settledIn = map[string]int{
	"batch.v1.PodFailurePolicyOnExitCodesRequirement.containerName":    31,
	"batch.v1.PodFailurePolicyRule.onExitCodes":                        31,
	"batch.v1.PodFailurePolicyRule.onPodConditions":                    31,
	"certificates.v1beta1.PodCertificateRequestSpec.stubPKCS10Request": 36,
	"core.v1.HostAlias.ip":                                             31,
	"core.v1.HostIP.ip":                                                31,
	"core.v1.PodIP.ip":                                                 31,
	"resource.v1.ResourceSliceSpec.devices":                            35,
	"resource.v1beta1.AllocatedDeviceStatus.data":                      33,
	"resource.v1beta1.DeviceRequestAllocationResult.adminAccess":       34,
	"resource.v1beta1.ResourceSliceSpec.devices":                       35,
	"resource.v1beta2.DeviceRequestAllocationResult.adminAccess":       34,
	"resource.v1beta2.ResourceSliceSpec.devices":                       35,
}

// ownEncodings has the reader's name for each type that writes its own JSON.
var ownEncodings = map[string]string{
	"meta.v1.Time":                                  "Time",
	"meta.v1.MicroTime":                             "MicroTime",
	"meta.v1.FieldsV1":                              "FieldSet",
	"api.resource.Quantity":                         "Quantity",
	"util.intstr.IntOrString":                       "IntOrString",
	"pkg.runtime.RawExtension":                      "Json",
	"apiextensions.v1.JSON":                         "Json",
	"apiextensions.v1.JSONSchemaPropsOrArray":       "SchemaOrSchemas(&%s)",
	"apiextensions.v1.JSONSchemaPropsOrBool":        "SchemaOrBool(&%s)",
	"apiextensions.v1.JSONSchemaPropsOrStringArray": "SchemaOrTexts(&%s)",
}

// table has the lines of each message, by the name of its static.
type table map[string][]string

func printTable(kinds []kind) {
	messages := table{}
	fmt.Print(`//! The fields of the built-in kinds. Do not edit: ` + "`tests/kubernetes/protobuf`" + ` generates this file.

use super::schema::{Empty::*, Field, Message, Shape::*, Type::*, messages};

pub(super) static KINDS: &[(&str, &str, &Message)] = &[
`)
	for _, kind := range kinds {
		fmt.Printf("    (%q, %q, &%s),\n", kind.GroupVersion(), kind.Kind, messages.define(kind.object))
	}
	messages.define(reflect.TypeFor[meta.Status]())
	messages.define(reflect.TypeFor[meta.ListMeta]())
	fmt.Print("];\n\nmessages! {\n")
	for _, name := range slices.Sorted(maps.Keys(messages)) {
		fmt.Printf("%s {\n%s}\n", name, strings.Join(messages[name], ""))
	}
	fmt.Println("}")
	if len(settledIn) > 0 {
		log.Fatalf("there are no such fields: %v", settledIn)
	}
}

// shortName is a name such as core.v1.PodSpec.
func shortName(t reflect.Type) string {
	folders := strings.Split(t.PkgPath(), "/")
	return strings.Join(append(folders[max(len(folders)-2, 0):], t.Name()), ".")
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// define adds a struct with its fields in the order of its JSON, and returns the name of its static.
func (messages table) define(t reflect.Type) string {
	name := wordStart.ReplaceAllString(shortName(t), "${1}_$2")
	name = strings.ToUpper(strings.ReplaceAll(name, ".", "_"))
	if _, isKnown := messages[name]; isKnown {
		return name
	}
	messages[name] = nil
	for field := range t.Fields() {
		if field.Type != reflect.TypeFor[meta.TypeMeta]() {
			line := messages.line(t, field)
			messages[name] = append(messages[name], line)
		}
	}
	return name
}

func (messages table) line(owner reflect.Type, field reflect.StructField) string {
	key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	path := shortName(owner) + "." + key
	tag := strings.Split(field.Tag.Get("protobuf"), ",")
	if len(tag) < 2 || key == "-" || key == "" && !field.Anonymous {
		log.Fatalf("%v.%s is not in both JSON and protobuf", owner, field.Name)
	}

	shape, element := "One", field.Type
	switch kind := field.Type.Kind(); {
	case isBytes(field.Type):
	case kind == reflect.Pointer:
		element = element.Elem()
	case kind == reflect.Slice:
		shape, element = "List", element.Elem()
	case kind == reflect.Map && field.Type.Key().Kind() == reflect.String:
		shape, element = "Map", element.Elem()
	}
	described := messages.describe(element)
	switch {
	case key == "" && field.Type.Kind() == reflect.Struct:
		described = strings.Replace(described, "Object", "Inline", 1)
	case key == "":
		log.Fatalf("%v embeds a pointer", owner)
	case path == "apps.v1.StatefulSetSpec.volumeClaimTemplates":
		described = strings.Replace(described, "Object", "Claim", 1)
	case element.Kind() == reflect.Struct && hasTypeMeta(element):
		log.Fatalf("protobuf lacks the apiVersion and kind of %s", path)
	}

	line := fmt.Sprintf("    %d %q %s %s, %s", must(strconv.Atoi(tag[1])), key, shape, described, whenEmpty(path, field.Type, options))
	if release, hasChanged := settledIn[path]; hasChanged {
		line += fmt.Sprintf(", since %d", release)
		delete(settledIn, path)
	}
	return line + ";\n"
}

func whenEmpty(path string, t reflect.Type, options string) string {
	omits := strings.Contains(options, "omitempty")
	isNillable := slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, t.Kind())
	switch {
	case path == "meta.v1.ObjectMeta.creationTimestamp":
		return "NullBefore(34)"
	case options != "" && options != "omitempty" && options != "inline":
		log.Fatalf("the reader does not know the options of %s: %s", path, options)
	case isNillable && !omits:
		return "Null"
	case omits && (isBytes(t) || !isNillable && t.Kind() != reflect.Struct):
		return "Omitted"
	}
	return "AsSent"
}

func (messages table) describe(t reflect.Type) string {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) {
		described, isKnown := ownEncodings[shortName(t)]
		if !isKnown {
			log.Fatalf("the reader does not know how %v writes its JSON", t)
		}
		if strings.Contains(described, "%s") {
			return fmt.Sprintf(described, messages.define(reflect.TypeFor[apiextensions.JSONSchemaProps]()))
		}
		return described
	}
	switch kind := t.Kind(); {
	case kind == reflect.String:
		return "Text"
	case kind == reflect.Bool:
		return "Bool"
	case kind == reflect.Int32 || kind == reflect.Int64:
		return "Int"
	case kind == reflect.Float64:
		return "Double"
	case isBytes(t):
		return "Base64"
	case kind == reflect.Slice && t.Elem().Kind() == reflect.String:
		return "Texts"
	case kind == reflect.Struct:
		return fmt.Sprintf("Object(&%s)", messages.define(t))
	}
	log.Fatalf("the reader has no type for %v", t)
	return ""
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func hasTypeMeta(t reflect.Type) bool {
	_, has := t.FieldByName("TypeMeta")
	return has
}
