package main

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"time"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// filler sets fields to random values, the same ones on each run.
type filler struct {
	*rand.Rand
	density float64
	// open counts the values of each type that are being filled, since some types contain themselves.
	open map[reflect.Type]int
}

var pieces = []string{
	"a", "web", "registry.example/team/app:1.2.3", " ", "\"", "\\", "/", "<", ">", "&", "\n", "\r", "\t",
	"\b", "\f", "\x00", "\x1f", "\x7f", "é", "€", "😀", "\u2028", "\u2029", "\ufffd", "\xff", "\xe2\x80", "\xed\xa0\x80",
}

var documents = []string{
	`{}`, `{"f:spec":{"f:ports":{"k:{\"port\":80}":{".":{}}}}}`, `{"f:a b":{},"f:<&>":{"f:é\u2028":{}}}`,
	"{ \"a\\\\\" : [1.50, -2e3, null, \"\\\" \u2028\u2029\"],\n\t\"b\":true }\n",
}

func newFiller() *filler {
	return &filler{Rand: rand.New(rand.NewPCG(1, 2)), open: map[reflect.Type]int{}}
}

func pick[T any](f *filler, choices ...T) T {
	return choices[f.IntN(len(choices))]
}

func (f *filler) object(t reflect.Type, density float64) message {
	f.density = density
	object := reflect.New(t)
	f.fill(object.Elem())
	return object.Interface().(message)
}

func (f *filler) text() string {
	var text strings.Builder
	for range 1 + f.IntN(6) {
		text.WriteString(pick(f, pieces[:pick(f, 3, len(pieces))]...))
	}
	return text.String()
}

func (f *filler) time() time.Time {
	const first, last = -62135596799, 253402300799
	return time.Unix(pick(f, 0, first, last, first+f.Int64N(last-first), f.Int64N(1<<32)), f.Int64N(1e9))
}

// fill leaves a value as it is, at zero, as often as the density says.
func (f *filler) fill(v reflect.Value) {
	if f.Float64() >= f.density {
		return
	}
	switch value := v.Addr().Interface().(type) {
	case *meta.TypeMeta:
	case *meta.Time:
		value.Time = f.time()
	case *meta.MicroTime:
		value.Time = f.time()
	case *resource.Quantity:
		*value = resource.MustParse(pick(f, "0", "100m", "1.5Gi", "-3", "12e6", "1n"))
	case *intstr.IntOrString:
		*value = pick(f, intstr.FromInt32(int32(f.Uint32())), intstr.FromString(f.text()), intstr.FromString(""))
	case *meta.FieldsV1:
		check(json.Unmarshal([]byte(pick(f, documents...)), value))
	case *runtime.RawExtension:
		value.Raw = []byte(pick(f, documents...))
	case *apiextensions.JSON:
		value.Raw = []byte(pick(f, pick(f, documents...), `"<text>"`, `1e3`, `[ ]`, `false`))
	case *[]byte:
		*value = []byte(strings.Repeat(f.text(), f.IntN(4)))
	default:
		if f.open[v.Type()]++; f.open[v.Type()] <= 2 {
			f.fillByKind(v)
		}
		f.open[v.Type()]--
	}
}

func (f *filler) fillByKind(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(f.text())
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int32, reflect.Int64:
		v.SetInt(int64(f.Uint64()) >> f.IntN(64))
	case reflect.Float64:
		v.SetFloat(pick(f, 1e21, 1e-6, 1e-7, 100, math.MaxFloat64, 1<<50+0.25, 0x1p-25, f.NormFloat64()*math.Pow10(f.IntN(60)-30)))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem())
	case reflect.Slice:
		length := 1 + f.IntN(2)
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		for i := range length {
			f.fill(v.Index(i))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range 1 + f.IntN(3) {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			f.fill(key)
			f.fill(value)
			v.SetMapIndex(key, value)
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field)
		}
	default:
		panic("cannot fill " + v.Type().String())
	}
}
