// Command collector runs the OpenTelemetry Collector's OTLP/HTTP receiver, and no other part of the Collector.
// It listens on ADDRESS, and appends each span that it accepts to FILE as a line of JSON before it answers.
//
//	collector ADDRESS FILE
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"sync"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
)

type object = map[string]any

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: collector ADDRESS FILE")
	}
	file, err := os.OpenFile(os.Args[2], os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(err)
	var writing sync.Mutex
	sink, err := consumer.NewTraces(func(_ context.Context, traces ptrace.Traces) error {
		writing.Lock()
		defer writing.Unlock()
		return write(json.NewEncoder(file), traces)
	})
	check(err)

	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	// gRPC stays off, since it is not named.
	check(confmap.NewFromStringMap(object{"protocols": object{"http": object{"endpoint": os.Args[1]}}}).Unmarshal(config))
	receiver, err := factory.CreateTraces(context.Background(), receivertest.NewNopSettings(factory.Type()), config, sink)
	check(err)
	check(receiver.Start(context.Background(), componenttest.NewNopHost()))
	log.Print("listening on ", os.Args[1])
	select {}
}

func write(lines *json.Encoder, traces ptrace.Traces) error {
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				line := describe(span)
				line["resource"] = resource.Resource().Attributes().AsRaw()
				line["scope"] = scope.Scope().Name()
				if err := lines.Encode(line); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func describe(span ptrace.Span) object {
	links := []object{}
	for _, link := range span.Links().All() {
		links = append(links, object{
			"trace_id":    link.TraceID().String(),
			"span_id":     link.SpanID().String(),
			"trace_state": link.TraceState().AsRaw(),
			"attributes":  link.Attributes().AsRaw(),
		})
	}
	return object{
		"trace_id":       span.TraceID().String(),
		"span_id":        span.SpanID().String(),
		"parent_id":      span.ParentSpanID().String(),
		"name":           span.Name(),
		"kind":           span.Kind().String(),
		"start_ns":       uint64(span.StartTimestamp()),
		"end_ns":         uint64(span.EndTimestamp()),
		"status":         span.Status().Code().String(),
		"status_message": span.Status().Message(),
		"attributes":     span.Attributes().AsRaw(),
		"links":          links,
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
