// The testbed's driver of sarama.
package main

import (
	"context"
	"errors"
	"log"
	"strings"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"hopline/testbed/drivers/lines"
)

func main() {
	sarama.Logger = log.Default()
	lines.Library{Producer: newProducer, Member: newMember}.Serve()
}

func configure(settings lines.Settings) ([]string, *sarama.Config) {
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	if id := settings["client.id"]; id != "" {
		config.ClientID = id
	}
	return strings.Split(settings["bootstrap.servers"], ","), config
}

type producer struct{ sarama.SyncProducer }

func newProducer(settings lines.Settings) (lines.Producer, error) {
	brokers, config := configure(settings)
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Retry.Max = 100
	config.Producer.Flush.Frequency = settings.Millis("linger.ms", 0)
	config.Producer.Transaction.ID = settings["transactional.id"]
	config.Producer.Transaction.Timeout = settings.Millis("transaction.timeout.ms", time.Minute)
	if codec := settings["compression.type"]; codec != "" {
		if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
			return nil, err
		}
	}
	inner, err := sarama.NewSyncProducer(brokers, config)
	return producer{inner}, err
}

func (p producer) Begin() error { return p.BeginTxn() }

func (p producer) End(commit bool) error {
	end := p.AbortTxn
	if commit {
		end = p.CommitTxn
	}
	err := end()
	if errors.Is(err, sarama.ErrProducerFenced) || errors.Is(err, sarama.ErrInvalidProducerEpoch) {
		return lines.ErrFenced
	}
	return err
}

func (p producer) Send(topic string, records []lines.Message) (offsets []int64, err error) {
	var messages []*sarama.ProducerMessage
	for _, record := range records {
		message := &sarama.ProducerMessage{
			Topic:     topic,
			Partition: record.Partition,
			Timestamp: time.UnixMilli(record.Timestamp),
			Key:       sarama.ByteEncoder(lines.Bytes(record.Key)),
			Value:     sarama.ByteEncoder(lines.Bytes(record.Value)),
		}
		for _, header := range record.Headers {
			pair := sarama.RecordHeader{Key: lines.Bytes(header[0]), Value: lines.Bytes(header[1])}
			message.Headers = append(message.Headers, pair)
		}
		messages = append(messages, message)
	}
	err = p.SendMessages(messages)
	for _, message := range messages {
		offsets = append(offsets, message.Offset)
	}
	return offsets, err
}

func (p producer) SendOffset(group, topic string, offset int64) error {
	position := &sarama.PartitionOffsetMetadata{Offset: offset, LeaderEpoch: -1}
	return p.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{topic: {position}}, group)
}

type member struct {
	sarama.ConsumerGroup
	topic   string
	inbox   *lines.Inbox
	session atomic.Pointer[sarama.ConsumerGroupSession]
}

func newMember(settings lines.Settings, topic string, inbox *lines.Inbox) (lines.Member, error) {
	brokers, config := configure(settings)
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.MaxWaitTime = settings.Millis("fetch.max.wait.ms", time.Second)
	config.Consumer.Group.Heartbeat.Interval = settings.Millis("heartbeat.interval.ms", time.Second)
	config.Consumer.Group.Session.Timeout = settings.Millis("session.timeout.ms", 45*time.Second)
	config.Consumer.Group.Rebalance.Retry.Backoff = 100 * time.Millisecond
	if settings["isolation.level"] == "read_committed" {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	group, err := sarama.NewConsumerGroup(brokers, settings["group.id"], config)
	if err != nil {
		return nil, err
	}
	m := &member{ConsumerGroup: group, topic: topic, inbox: inbox}
	go func() {
		// Each rebalance ends a call.
		for err := error(nil); !errors.Is(err, sarama.ErrClosedConsumerGroup); {
			err = group.Consume(context.Background(), []string{topic}, m)
			log.Println("a session ended:", err)
		}
	}()
	return m, nil
}

func (m *member) Setup(session sarama.ConsumerGroupSession) error {
	m.session.Store(&session)
	m.inbox.Hold(session.Claims()[m.topic], true)
	return nil
}

func (m *member) Cleanup(session sarama.ConsumerGroupSession) error {
	m.inbox.Hold(session.Claims()[m.topic], false)
	return nil
}

func (m *member) ConsumeClaim(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for record := range claim.Messages() {
		message := lines.Message{
			Timestamp: record.Timestamp.UnixMilli(),
			Key:       lines.Text(record.Key),
			Value:     lines.Text(record.Value),
			Partition: record.Partition,
		}
		for _, header := range record.Headers {
			message.Headers = append(message.Headers, [2]*string{lines.Text(header.Key), lines.Text(header.Value)})
		}
		m.inbox.Add(record.Offset, message)
	}
	return nil
}

// CommitOffset waits for the answer, but sarama only logs a failure.
func (m *member) CommitOffset(topic string, offset int64) error {
	session := *m.session.Load()
	session.MarkOffset(topic, 0, offset, "")
	session.Commit()
	return nil
}
