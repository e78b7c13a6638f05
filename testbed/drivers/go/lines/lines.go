// Package lines serves the testbed's commands: a line of JSON in, a line out. See Command in command.rs.
package lines

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"sync"
	"time"
)

// ErrFenced stands for each error by which a client says that another producer took its id.
var ErrFenced = errors.New("fenced")

type Message struct {
	Timestamp int64        `json:"timestamp"`
	Key       *string      `json:"key"`
	Value     *string      `json:"value"`
	Headers   [][2]*string `json:"headers"`
	Partition int32        `json:"partition"`
}

// Settings have the names of the Java client's.
type Settings map[string]string

func (settings Settings) Millis(name string, otherwise time.Duration) time.Duration {
	if millis, err := strconv.Atoi(settings[name]); err == nil {
		return time.Duration(millis) * time.Millisecond
	}
	return otherwise
}

type Producer interface {
	Begin() error
	End(commit bool) error
	Send(topic string, records []Message) ([]int64, error)
	SendOffset(group, topic string, offset int64) error
	io.Closer
}

type Member interface {
	CommitOffset(topic string, offset int64) error
	io.Closer
}

type Library struct {
	Producer func(settings Settings) (Producer, error)
	Member   func(settings Settings, topic string, inbox *Inbox) (Member, error)
}

// Inbox keeps what a member has received since the last poll, and the partitions that it holds.
type Inbox struct {
	lock    sync.Mutex
	records []any
	held    map[int32]bool
}

func (inbox *Inbox) Add(offset int64, message Message) {
	inbox.lock.Lock()
	defer inbox.lock.Unlock()
	message.Headers = append([][2]*string{}, message.Headers...)
	inbox.records = append(inbox.records, []any{offset, message})
}

func (inbox *Inbox) Hold(partitions []int32, held bool) {
	inbox.lock.Lock()
	defer inbox.lock.Unlock()
	for _, partition := range partitions {
		inbox.held[partition] = held
	}
}

func (inbox *Inbox) take() any {
	inbox.lock.Lock()
	defer inbox.lock.Unlock()
	records, partitions := append([]any{}, inbox.records...), []int32{}
	inbox.records = nil
	for partition, held := range inbox.held {
		if held {
			partitions = append(partitions, partition)
		}
	}
	return []any{records, partitions}
}

func Bytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return append([]byte{}, *text...)
}

func Text(bytes []byte) *string {
	if bytes == nil {
		return nil
	}
	return new(string(bytes))
}

type command struct {
	Do, Topic    string
	ID, Consumer int
	Offset       int64
	Settings     Settings
	Records      []Message
}

type client struct {
	settings Settings
	producer Producer
	member   Member
	inbox    Inbox
}

// Serve answers until its input ends.
func (library Library) Serve() {
	clients := map[int]*client{}
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for input.More() {
		var next command
		if err := input.Decode(&next); err != nil {
			log.Fatal(err)
		}
		result, err := library.run(next, clients)
		answer := map[string]any{"Ok": result}
		if err != nil {
			answer = map[string]any{"Err": err.Error()}
		}
		if err := output.Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
}

func (library Library) run(next command, clients map[int]*client) (result any, err error) {
	if next.Settings != nil {
		clients[next.ID] = &client{settings: next.Settings, inbox: Inbox{held: map[int32]bool{}}}
	}
	client := clients[next.ID]
	switch next.Do {
	case "producer":
		client.producer, err = library.Producer(client.settings)
	case "begin":
		err = client.producer.Begin()
	case "commit", "abort":
		err = client.producer.End(next.Do == "commit")
	case "send":
		return client.producer.Send(next.Topic, next.Records)
	case "send_offset":
		err = client.producer.SendOffset(clients[next.Consumer].settings["group.id"], next.Topic, next.Offset)
	case "consumer":
		// It connects when it subscribes.
	case "subscribe":
		client.member, err = library.Member(client.settings, next.Topic, &client.inbox)
	case "poll":
		return client.inbox.take(), nil
	case "commit_offset":
		err = client.member.CommitOffset(next.Topic, next.Offset)
	case "close":
		if client.producer != nil {
			err = client.producer.Close()
		} else if client.member != nil {
			err = client.member.Close()
		}
	default:
		err = fmt.Errorf("no such command: %s", next.Do)
	}
	return nil, err
}
