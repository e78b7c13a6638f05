// The testbed's driver of franz-go.
package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hopline/testbed/drivers/lines"
)

var background = context.Background()

var codecs = map[string]kgo.CompressionCodec{
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func main() {
	lines.Library{Producer: newProducer, Member: newMember}.Serve()
}

type client struct {
	*kgo.Client
	settings lines.Settings
}

func connect(settings lines.Settings, options []kgo.Opt) (client, error) {
	inner, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(strings.Split(settings["bootstrap.servers"], ",")...),
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
	)...)
	return client{inner, settings}, err
}

func (c client) Close() error {
	c.Client.Close()
	return nil
}

func newProducer(settings lines.Settings) (lines.Producer, error) {
	options := []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(settings.Millis("linger.ms", 0)),
		kgo.ProducerBatchCompression(codecs[settings["compression.type"]]),
	}
	if id := settings["transactional.id"]; id != "" {
		timeout := settings.Millis("transaction.timeout.ms", time.Minute)
		options = append(options, kgo.TransactionalID(id), kgo.TransactionTimeout(timeout))
	}
	c, err := connect(settings, options)
	if err == nil {
		_, _, err = c.ProducerID(background)
	}
	return c, err
}

func (c client) Begin() error { return c.BeginTransaction() }

func (c client) End(commit bool) error {
	err := c.EndTransaction(background, kgo.TransactionEndTry(commit))
	if errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch) {
		return lines.ErrFenced
	}
	return err
}

func (c client) Send(topic string, messages []lines.Message) (offsets []int64, err error) {
	var records []*kgo.Record
	for _, message := range messages {
		record := kgo.KeySliceRecord(lines.Bytes(message.Key), lines.Bytes(message.Value))
		record.Topic, record.Partition, record.Timestamp = topic, message.Partition, time.UnixMilli(message.Timestamp)
		for _, header := range message.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: *header[0], Value: lines.Bytes(header[1])})
		}
		records = append(records, record)
	}
	err = c.ProduceSync(background, records...).FirstErr()
	for _, record := range records {
		offsets = append(offsets, record.Offset)
	}
	return offsets, err
}

// SendOffset makes its own requests, since franz-go's calls commit only what the same client has consumed.
func (c client) SendOffset(group, topic string, offset int64) error {
	id, epoch, err := c.ProducerID(background)
	if err != nil {
		return err
	}
	topics := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	metadata, err := topics.RequestWith(background, c)
	if err != nil {
		return err
	}
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.Group = c.settings["transactional.id"], group
	commit.ProducerID, commit.ProducerEpoch = id, epoch
	partitions := []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{
		{Topic: topic, TopicID: metadata.Topics[0].TopicID, Partitions: partitions},
	}
	for ; ; time.Sleep(20 * time.Millisecond) {
		answer, err := commit.RequestWith(background, c)
		if err != nil {
			return err
		}
		err = kerr.ErrorForCode(answer.Topics[0].Partitions[0].ErrorCode)
		if !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			return err
		}
	}
}

func newMember(settings lines.Settings, topic string, inbox *lines.Inbox) (lines.Member, error) {
	hold := func(held bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, moved map[string][]int32) { inbox.Hold(moved[topic], held) }
	}
	options := []kgo.Opt{
		kgo.ConsumerGroup(settings["group.id"]),
		kgo.ConsumeTopics(topic),
		kgo.DisableAutoCommit(),
		kgo.FetchMaxWait(settings.Millis("fetch.max.wait.ms", time.Second)),
		kgo.HeartbeatInterval(settings.Millis("heartbeat.interval.ms", time.Second)),
		kgo.OnPartitionsAssigned(hold(true)),
		kgo.OnPartitionsRevoked(hold(false)),
		kgo.OnPartitionsLost(hold(false)),
	}
	if settings["isolation.level"] == "read_committed" {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if settings["group.protocol"] == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	c, err := connect(settings, options)
	if err == nil {
		go c.consume(inbox)
	}
	return c, err
}

func (c client) consume(inbox *lines.Inbox) {
	for fetches := c.PollFetches(background); !fetches.IsClientClosed(); fetches = c.PollFetches(background) {
		for _, record := range fetches.Records() {
			message := lines.Message{Timestamp: record.Timestamp.UnixMilli(), Partition: record.Partition}
			message.Key, message.Value = lines.Text(record.Key), lines.Text(record.Value)
			for _, header := range record.Headers {
				message.Headers = append(message.Headers, [2]*string{&header.Key, lines.Text(header.Value)})
			}
			inbox.Add(record.Offset, message)
		}
	}
}

func (c client) CommitOffset(topic string, offset int64) error {
	return c.CommitRecords(background, &kgo.Record{Topic: topic, Offset: offset - 1, LeaderEpoch: -1})
}
